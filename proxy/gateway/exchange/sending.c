/* The request's way to the origin: the keys go in, and the body follows. */
#include "exchange_internal.h"

#include "keygate/http/client_hello.h"
#include "keygate/os/clock.h"

static void send_held(struct exchange *exchange)
{
    struct upstream *up = exchange->upstream;
    if (exchange->awaits_hello)
        return;
    while (exchange->held.len > 0 && !up->ops->is_congested(up)) {
        struct slice piece = slice_head(buffer_slice(&exchange->held), BODY_PIECE);
        up->ops->send_body(up, piece);
        exchange->bytes_up += piece.len;
        exchange->progressed = clock_steady();
        buffer_consume(&exchange->held, piece.len);
    }
    if (exchange->held.len > 0)
        return;
    exchange_drop_held(exchange);
    if (exchange->request_received && !exchange->request_sent) {
        exchange->request_sent = true;
        up->ops->send_end(up, (struct fields){ 0 });
    }
}

bool exchange_may_list_tools(const struct exchange *exchange)
{
    /* An event stream that is resumed may repeat any earlier response. */
    return exchange->verdict.speaks_mcp &&
           (exchange->inspection.mcp.lists_tools || slice_equal(exchange->request->method, SLICE("GET")));
}

static bool reads_response(const struct exchange *exchange)
{
    return exchange_may_list_tools(exchange) || exchange->capture || exchange->verdict.masks[0] ||
           id_learner_is_needed(&exchange->inspection);
}

static void offer_no_coding(struct fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (slice_equal_nocase(fields.items[i].name, SLICE("accept-encoding")))
            fields.items[i].value = SLICE("identity");
    }
}

/* No preset's service needs one, and it could hold somebody else's session. */
static bool is_cookie(struct slice name)
{
    return slice_equal_nocase(name, SLICE("cookie"));
}

static struct refusal write_head(struct exchange *exchange, millis now)
{
    struct swapped swapped;
    struct buffer offers = { 0 };
    struct refusal refusal = exchange_put_keys(exchange, now, &swapped);
    if (!refusal.code && exchange->verdict.rule && exchange->verdict.rule->service)
        fields_remove(&swapped.request.fields, is_cookie);
    if (!refusal.code && exchange->verdict.masks[0])
        field_mask_limit_request(&swapped.request.fields);
    if (!refusal.code && reads_response(exchange))
        offer_no_coding(swapped.request.fields);
    if (!refusal.code && exchange->needles)
        scrubber_limit_offers(&swapped.request.fields, &offers);
    if (offers.failed)
        refusal = OUT_OF_MEMORY;
    if (!refusal.code) {
        exchange->upstream->ops->send_head(exchange->upstream, &swapped.request);
        exchange->sent = exchange->has_reached_origin = true;
        exchange->request_sent = swapped.request.length == 0;
    }
    buffer_free(&swapped.text);
    buffer_free(&offers);
    return refusal;
}

/* The last look, however long the request has waited. */
static struct refusal send_head(struct exchange *exchange, millis now)
{
    exchange->verdict = exchange_judge(exchange, &exchange->endpoint, now);
    struct refusal refusal = exchange->verdict.refusal;
    if (refusal.code || (refusal = exchange_check_charge(exchange)).code)
        return refusal;
    return exchange_update_needles(exchange) && capture_begin(exchange) ? write_head(exchange, now)
                                                                        : OUT_OF_MEMORY;
}

void exchange_send(struct exchange *exchange, struct upstream *upstream)
{
    exchange->upstream = upstream;
    upstream->exchange = exchange;
    exchange->step = STEP_FORWARDING;
    exchange->unprocessed = false;
    exchange->progressed = clock_steady();
    millis now = clock_wall();
    if (exchange_lacks_key(exchange, now))
        return;
    struct refusal refusal = send_head(exchange, now);
    if (refusal.code) {
        exchange_stop(exchange, refusal, END_CUT);
        return;
    }
    if (exchange->request->is_tunnel) {
        exchange->awaits_hello = true;
        exchange_response_head(
            exchange, &(struct response){ .status = 200, .length = LENGTH_UNKNOWN, .has_body = true });
    }
    if (exchange_fits(exchange))
        exchange_upstream_drained(exchange);
}

/* A rule may call a POST a read, as a model's is, but that one still costs each time. */
bool exchange_is_harmless(const struct exchange *exchange)
{
    return exchange->verdict.effect == EFFECT_READ && method_is_safe(exchange->request->method) &&
           !exchange->receipt.use && !exchange->approval && !exchange->grant;
}

bool exchange_is_repeatable(const struct exchange *exchange)
{
    return exchange_is_harmless(exchange) && exchange->request->length == 0;
}

bool exchange_wants_request_body(struct exchange *exchange)
{
    struct upstream *up = exchange->upstream;
    bool wants = exchange->step == STEP_HOLDING || exchange->step == STEP_DISCARDING ||
                 (exchange->step == STEP_FORWARDING && (exchange->held.len == 0 || exchange->awaits_hello) &&
                  !up->ops->is_congested(up));
    wants = wants && (exchange->step == STEP_DISCARDING ||
                      !(exchange->job || request_scan_is_waiting(exchange->scan)));
    exchange->request_stalled = !wants;
    return wants;
}

/* A tunnel's first bytes wait until they show that they are not TLS for some other host. */
static void check_hello(struct exchange *exchange, struct slice bytes)
{
    buffer_add(&exchange->held, bytes);
    enum hello hello = client_hello_check(buffer_slice(&exchange->held), &exchange->request->origin.host);
    exchange->awaits_hello = hello != HELLO_PASSES;
    if (exchange->held.failed)
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
    else if (hello == HELLO_DISAGREES)
        exchange_stop(exchange, REFUSE(HOST_MISMATCH, "TLS named another host than CONNECT did"), END_CUT);
    else if (hello == HELLO_MALFORMED)
        exchange_stop(exchange, REFUSE(BAD_REQUEST, "the TLS hello is malformed or too large"), END_CUT);
    else
        send_held(exchange);
}

static void send_signed(struct exchange *exchange, struct slice bytes)
{
    struct refusal refusal = exchange_sign_body(exchange, bytes);
    if (refusal.code)
        exchange_stop(exchange, refusal, END_CUT);
    else
        send_held(exchange);
}

void exchange_forward_body(struct exchange *exchange, struct slice bytes)
{
    if (exchange->awaits_hello) {
        check_hello(exchange, bytes);
    } else if (exchange->signer) {
        send_signed(exchange, bytes);
    } else {
        exchange->bytes_up += bytes.len;
        exchange->upstream->ops->send_body(exchange->upstream, bytes);
    }
}

void exchange_request_body(struct exchange *exchange, struct slice bytes)
{
    const struct rule *rule = exchange->verdict.rule;
    exchange->progressed = clock_steady();
    exchange->bytes_received += bytes.len;
    recording_request_body(exchange, bytes);
    if (exchange->step == STEP_DISCARDING) {
        exchange_reply(exchange);
    } else if (exchange->step == STEP_HOLDING) {
        exchange_hold(exchange, bytes);
    } else if (rule && exchange->bytes_received > rule->limits.max_body) {
        exchange_stop(exchange, OVER_MAX_BODY, END_CUT);
    } else if (exchange_scan_piece(exchange, bytes)) {
        exchange_forward_body(exchange, bytes);
    }
    exchange_fits(exchange);
}

static bool is_judged(const struct policy *policy, struct slice name)
{
    for (size_t i = 0; i < policy->judged_headers.count; i++) {
        if (field_name_fits(name, slice_of(policy->judged_headers.items[i])))
            return true;
    }
    return request_field_steers(name);
}

/* The decision is over, so a trailer that it would have looked at is dropped. */
static void drop_judged_trailers(const struct exchange *exchange, struct fields *trailers)
{
    struct credentials credentials = exchange->gateway->state->policy->credentials;
    size_t kept = 0;
    for (size_t i = 0; i < trailers->count; i++) {
        struct slice name = trailers->items[i].name;
        if (!is_judged(exchange->gateway->state->policy, name) &&
            !credentials_use_field(credentials, &exchange->request->origin, name))
            trailers->items[kept++] = trailers->items[i];
    }
    trailers->count = kept;
}

static void forward_end(struct exchange *exchange, struct fields trailers)
{
    if (exchange->signer) {
        send_signed(exchange, SLICE(""));
        return;
    }
    drop_judged_trailers(exchange, &trailers);
    exchange->request_sent = true;
    exchange->upstream->ops->send_end(exchange->upstream, trailers);
}

void exchange_request_end(struct exchange *exchange, struct fields trailers)
{
    exchange->request_received = true;
    if (exchange->step == STEP_HOLDING)
        exchange_hold(exchange, SLICE(""));
    else if (exchange->step == STEP_DISCARDING)
        exchange_reply(exchange);
    else if (exchange_scan_end(exchange, trailers))
        forward_end(exchange, trailers);
    exchange_fits(exchange);
}

void exchange_upstream_drained(struct exchange *exchange)
{
    send_held(exchange);
    if (exchange->request_stalled && !exchange->request_received && exchange_wants_request_body(exchange))
        exchange->downstream->ops->resume(exchange->downstream);
}
