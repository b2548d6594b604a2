/* Reads how a sandbox signed its request, and decides whether and how that can be done again. */
#include "internal.h"

static bool is_name_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_.");
}

/* A region and a service are copied into the real header, so they may hold nothing that has a meaning there.
 */
static bool is_scope_name(struct slice text)
{
    return text.len > 0 && text.len <= SIGV4_NAME_MAX && slice_all(text, is_name_character);
}

/* KEY_ID/DATE/REGION/SERVICE/aws4_request */
static bool read_credential(struct slice text, struct sigv4_claim *claim)
{
    claim->key_id = slice_next(&text, '/');
    struct slice date = slice_next(&text, '/');
    claim->region = slice_next(&text, '/');
    claim->service = slice_next(&text, '/');
    return is_token(claim->key_id) && date.len == strlen("20300102") && slice_all(date, ascii_is_digit) &&
           is_scope_name(claim->region) && is_scope_name(claim->service) &&
           slice_equal(text, SLICE("aws4_request"));
}

static bool is_list_of_names(struct slice text)
{
    for (struct slice name; slice_take_until(&text, ';', &name);) {
        if (!is_token(name))
            return false;
    }
    return is_token(text);
}

bool sigv4_read_claim(struct slice authorization, struct sigv4_claim *claim)
{
    struct slice credential = { 0 }, signature = { 0 };
    *claim = (struct sigv4_claim){ 0 };
    if (!slice_skip(&authorization, SLICE(SIGV4_ALGORITHM " ")) || slice_ends_with(authorization, SLICE(",")))
        return false;

    /* There are three parts in any order, so one that is repeated leaves another empty. */
    for (int i = 0; i < 3; i++) {
        struct slice part = slice_trim(slice_next(&authorization, ','));
        if (slice_skip(&part, SLICE("Credential=")))
            credential = part;
        else if (slice_skip(&part, SLICE("SignedHeaders=")))
            claim->signed_headers = part;
        else if (slice_skip(&part, SLICE("Signature=")))
            signature = part;
    }
    return authorization.len == 0 && read_credential(credential, claim) &&
           is_list_of_names(claim->signed_headers) && sigv4_is_hex(signature);
}

static bool is_s3(struct slice service)
{
    return slice_equal(service, SLICE("s3")) || slice_equal(service, SLICE("s3-outposts")) ||
           slice_equal(service, SLICE("s3express")) || slice_equal(service, SLICE("s3-object-lambda"));
}

/* Each event carries a signature of its own. Not every SDK says so in the payload's header. */
static bool sends_events(struct fields fields)
{
    const struct field *type = fields_find(fields, SLICE("content-type"));
    return fields_list_has(fields, SLICE(SIGV4_PAYLOAD_FIELD), SLICE("STREAMING-AWS4-HMAC-SHA256-EVENTS")) ||
           (type && slice_has_nocase(type->value, SLICE("application/vnd.amazon.eventstream")));
}

static struct refusal read_declared_payload(struct slice value, enum sigv4_payload *payload)
{
    if (sigv4_is_hex(value) || slice_equal(value, SLICE(SIGV4_UNSIGNED_PAYLOAD)) ||
        slice_equal(value, SLICE("STREAMING-UNSIGNED-PAYLOAD-TRAILER")))
        *payload = PAYLOAD_DECLARED;
    else if (slice_equal(value, SLICE("STREAMING-AWS4-HMAC-SHA256-PAYLOAD")))
        *payload = PAYLOAD_CHUNKS;
    else if (slice_equal(value, SLICE("STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER")))
        *payload = PAYLOAD_CHUNKS_AND_TRAILER;
    else
        return REFUSE(BAD_REQUEST, "x-amz-content-sha256 is neither a hash nor a known kind of payload");
    return NO_REFUSAL;
}

static struct refusal read_payload(const struct request *request, struct sigv4_plan *plan)
{
    const struct field *declared = fields_find(request->fields, SLICE(SIGV4_PAYLOAD_FIELD));
    if (!is_s3(plan->claim.service) && sends_events(request->fields))
        return REFUSE(BAD_REQUEST, "a stream of signed AWS events cannot be signed again");
    if (!declared) {
        plan->payload = is_s3(plan->claim.service) ? PAYLOAD_UNDECLARED : PAYLOAD_HASHED;
        return NO_REFUSAL;
    }
    if (fields_count(request->fields, declared->name) > 1)
        return REFUSE(BAD_REQUEST, "x-amz-content-sha256 is repeated");
    struct refusal refusal = read_declared_payload(declared->value, &plan->payload);
    if (!refusal.code && plan->payload != PAYLOAD_DECLARED && request->length == 0)
        return REFUSE(BAD_REQUEST, "an aws-chunked upload has no body");
    return refusal;
}

struct refusal sigv4_plan(const struct request *request, struct sigv4_plan *plan)
{
    *plan = (struct sigv4_plan){ 0 };
    if (fields_count(request->fields, SLICE("authorization")) != 1)
        return REFUSE(BAD_REQUEST, "a request to AWS needs exactly one Authorization header");
    struct slice authorization = fields_find(request->fields, SLICE("authorization"))->value;
    if (slice_starts_with(authorization, SLICE("AWS4-ECDSA-")))
        return REFUSE(BAD_REQUEST, "SigV4a cannot be signed again, so use an endpoint in one region");
    if (!sigv4_read_claim(authorization, &plan->claim))
        return REFUSE(BAD_REQUEST, "the Authorization header is not well-formed " SIGV4_ALGORITHM);
    plan->path_is_key = is_s3(plan->claim.service);
    return read_payload(request, plan);
}

bool sigv4_needs_body(const struct request *request)
{
    struct sigv4_plan plan;
    return request->length != 0 && !sigv4_plan(request, &plan).code && plan.payload == PAYLOAD_HASHED;
}

struct refusal sigv4_check(const struct request *request)
{
    struct sigv4_plan plan;
    return sigv4_plan(request, &plan);
}
