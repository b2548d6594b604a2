#include "keygate/admin/replay.h"

#include "question.h"

#include "keygate/admin/views.h"
#include "keygate/http/query.h"
#include "keygate/inspect/operations.h"
#include "keygate/policy/variables.h"

static bool has_code(const json_t *line, enum refusal_code code)
{
    return slice_equal(slice_at(line, "code"), slice_of(refusal_kind(code)->code));
}

bool logged_is_policy_decision(const json_t *line)
{
    static const enum refusal_code always[] = { REFUSAL_NONE,
                                                REFUSAL_NO_RULE,
                                                REFUSAL_DENIED,
                                                REFUSAL_ABOVE_CEILING,
                                                REFUSAL_TRIFECTA,
                                                REFUSAL_PRIVATE_ADDRESS,
                                                REFUSAL_UNINSPECTABLE_BODY,
                                                REFUSAL_CREDENTIAL_NOT_ALLOWED };
    bool is_policy = has_code(line, REFUSAL_BODY_TOO_LARGE) && slice_at(line, "rule").ptr;
    for (size_t i = 0; i < COUNT_OF(always); i++)
        is_policy |= has_code(line, always[i]);
    if (has_code(line, REFUSAL_CREDENTIAL_NOT_ALLOWED) && !slice_at(line, "placeholder_of").ptr)
        return false;
    return is_policy && !slice_at(line, "approval").ptr &&
           slice_equal(slice_at(line, "event"), SLICE("request")) && slice_at(line, "profile").ptr &&
           slice_at(line, "host").ptr && slice_at(line, "effect").ptr;
}

/* Values that were logged are in the order of their names. */
static void write_query(const json_t *line, struct buffer *url, struct buffer *withheld)
{
    const json_t *names = json_object_get(line, "query_names"), *pairs = json_object_get(line, "query");
    for (size_t i = 0, used = 0; i < json_array_size(names); i++) {
        struct slice name = slice_of_json(json_array_get(names, i)),
                     value = slice_of_json(json_array_get(pairs, used));
        bool is_logged = slice_skip(&value, name) && slice_skip(&value, SLICE("="));
        used += is_logged;
        bool is_header = parameter_overrides_method(&(struct parameter){ .name = name });
        if (is_header || !is_logged || slice_find(value, SLICE("***")) < value.len)
            buffer_printf(withheld, "%.*s&", SLICE_ARG(name));
        if (is_header)
            continue;
        buffer_printf(url, "%s%.*s=%.*s", slice_has(buffer_slice(url), '?') ? "&" : "?", SLICE_ARG(name),
                      SLICE_ARG(is_logged ? value : SLICE("")));
    }
}

static json_t *make_question(const struct state *state, const json_t *line, struct buffer *withheld)
{
    struct buffer url = { 0 };
    logged_write_url(line, &url);
    write_query(line, &url, withheld);
    if (json_is_true(json_object_get(line, "query_cut"))) {
        buffer_truncate(withheld, 0);
        buffer_add_text(withheld, "*");
    }
    json_t *headers = json_array();
    if (slice_at(line, "method_override").ptr)
        json_array_append_new(
            headers, json_sprintf("X-HTTP-Method-Override: %s", slice_at(line, "method_override").ptr));
    if (json_is_true(json_object_get(line, "websocket")))
        json_array_append_new(headers, json_string("Upgrade: websocket"));

    /* A pin decides where a name goes, whatever it resolved to then. */
    struct origin origin = { .port = (uint16_t)json_integer_value(json_object_get(line, "port")) };
    bool is_pinned = host_parse(slice_at(line, "host"), &origin.host) && policy_pin(state->policy, &origin);
    json_t *question = json_pack("{sO* so so sO* sO*}", "method", json_object_get(line, "method"), "url",
                                 view_text(buffer_slice(&url)), "headers", headers, "ceiling",
                                 json_object_get(line, "ceiling"), "address",
                                 is_pinned ? NULL : json_object_get(line, "address"));
    buffer_free(&url);
    return question;
}

static int64_t length_of(const json_t *line, const struct request *request)
{
    const json_t *declared = json_object_get(line, "body_bytes");
    if (declared)
        return json_integer_value(declared);
    bool may_have_body = json_is_true(json_object_get(line, "chunked")) ||
                         (!request->is_tunnel && !method_is_safe(request->method));
    return may_have_body ? LENGTH_UNKNOWN : 0;
}

static void recall_operations(const json_t *line, struct inspection *inspection)
{
    const json_t *names = json_object_get(line, "operation");
    inspection->is_recalled = true;
    for (enum protocol each = PROTOCOL_GIT; each < PROTOCOLS; each++) {
        struct operations *operations = &inspection->operations[each];
        operations->is_read = slice_equal(slice_at(line, "protocol"), slice_of(protocol_name(each))) &&
                              !json_is_true(json_object_get(line, "operation_cut"));
        for (size_t i = 0; operations->is_read && !operations->obstacle.kind && i < json_array_size(names);
             i++)
            operations->obstacle =
                operations_add(operations, SLICE(""), slice_of_json(json_array_get(names, i)));
    }
}

/* One that the new policy has renamed is taken for whichever the rule grants. */
static void check_credential(const struct policy *policy, const char *name, bool was_presented,
                             struct verdict *verdict)
{
    const struct credential *credential = policy_credential(policy, name);
    bool is_permitted = credential ? credentials_contain(verdict_credentials(verdict), credential)
                                   : verdict->credential_count > 0;
    bool is_supplied = credential && (credential->adds || credential_is_certificate(credential));
    if (name && !verdict->refusal.code && verdict->decision != DECISION_MOCK && !is_permitted &&
        (was_presented || !is_supplied))
        verdict_refuse(verdict, REFUSE(CREDENTIAL_NOT_ALLOWED, "it uses a key that the rule does not name"));
}

/* The request held these placeholders, and would again. */
static void check_credentials(const json_t *line, const struct policy *policy, struct verdict *verdict)
{
    const json_t *names = json_object_get(line, "credentials");
    for (size_t i = 0; i < json_array_size(names); i++)
        check_credential(policy, json_string_value(json_array_get(names, i)), false, verdict);
    check_credential(policy, slice_at(line, "placeholder_of").ptr, true, verdict);
}

static const char *what_is_missing(const struct policy *policy, const json_t *line, const struct asked *asked,
                                   const struct verdict *verdict)
{
    const struct request *request = asked->request;
    bool passes = !verdict->refusal.code;
    if (verdict->needs == NEEDS_QUERY)
        return "query";
    if (verdict->needs == NEEDS_HEADERS)
        return "headers";
    if (verdict->needs == NEEDS_BODY)
        return request->length == 0 ? "query" : "body";
    if (passes && request->length == LENGTH_UNKNOWN && verdict->rule &&
        verdict->rule->limits.max_body != NO_MAX_BODY)
        return "body";
    if (passes && has_code(line, REFUSAL_UNINSPECTABLE_BODY) &&
        credentials_need_body(policy->credentials, request, SLICE("")))
        return "body";
    if (verdict->awaits_address ||
        (passes && asked->address.port == 0 && has_code(line, REFUSAL_PRIVATE_ADDRESS)))
        return "address";
    return NULL;
}

static struct replayed decide_again(const struct state *state, const json_t *line, millis now,
                                    struct diagnosis *diagnosis)
{
    const struct profile *profile = policy_profile(state->policy, slice_at(line, "profile").ptr);
    if (profile_needs_values(profile))
        return (struct replayed){ .missing = "values" };
    struct replayed replayed = { .missing = "path" };
    if (flag_at(line, "path_cut"))
        return replayed;
    struct buffer withheld = { 0 };
    struct asked asked = { 0 };
    struct error error;
    json_t *question = make_question(state, line, &withheld);
    /* What the log has masked or mended may no longer be a request. */
    if (question_read(state, profile, NULL, question, now, &asked, &error) && !asked.request->refusal.code) {
        asked.request->length = length_of(line, asked.request);
        struct inspection inspection = inspection_start(asked.request, state->policy->settings.max_inspect);
        recall_operations(line, &inspection);
        struct facts facts = asked.facts;
        facts.marks = json_is_true(json_object_get(line, "trifecta")) ? BOTH_MARKS : 0;
        facts.body = &inspection;
        facts.withheld = buffer_slice(&withheld);
        facts.lacks_headers = true;
        replayed.verdict = asked_decide(state, profile, &asked, facts, &(struct verdict){ 0 });
        if (diagnosis)
            *diagnosis = policy_diagnose(profile, asked.request, &facts,
                                         &(struct verdict){ .refusal.code = REFUSAL_NO_RULE });
        replayed.missing = what_is_missing(state->policy, line, &asked, &replayed.verdict);
        check_credentials(line, state->policy, &replayed.verdict);
        inspection_free(&inspection);
    }
    asked_free(&asked);
    json_decref(question);
    buffer_free(&withheld);
    return replayed;
}

struct replayed replay(const struct state *state, const json_t *line, millis now)
{
    return decide_again(state, line, now, NULL);
}

struct diagnosis replay_diagnosis(const struct state *state, const json_t *line, millis now)
{
    struct diagnosis diagnosis = { 0 };
    decide_again(state, line, now, &diagnosis);
    diagnosis.value = SLICE("");
    return diagnosis;
}
