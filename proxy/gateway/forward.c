/* Everything after a request is logged: connect, put the keys in, and relay both ways. */
#include "exchange_internal.h"
#include "upstream.h"

#include "keygate/os/clock.h"

enum { HELD_PIECE = 64 * 1024, INTERIM_MAX = 16 };

static void send_held(struct exchange *exchange)
{
    struct upstream *up = exchange->upstream;
    while (exchange->held.len > 0 && !up->ops->is_congested(up)) {
        struct slice piece = slice_head(buffer_slice(&exchange->held), HELD_PIECE);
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

/* The last look, however long the request has waited, and the only place where a key is written. */
static struct refusal send_head(struct exchange *exchange)
{
    millis now = clock_wall();
    struct stored_secret *secrets[SWAP_USES_MAX];
    const struct secret *keys[SWAP_USES_MAX];
    exchange->verdict = exchange_judge(exchange, &exchange->endpoint, now);
    struct refusal refusal = exchange->verdict.refusal;
    if (refusal.code || (refusal = exchange_check_credentials(exchange, now, secrets)).code)
        return refusal;
    for (size_t i = 0; i < exchange->swap.count; i++) {
        keys[i] = secrets[i]->record.key;
        exchange->key_versions[i] = secrets[i]->record.version;
        atomic_store_explicit(&secrets[i]->last_use, now, memory_order_relaxed);
    }

    struct swapped swapped;
    if (swap_apply(&exchange->swap, keys, exchange->request, &exchange->held, &swapped)) {
        exchange->upstream->ops->send_head(exchange->upstream, &swapped.request);
        exchange->sent = true;
        exchange->request_sent = swapped.request.length == 0;
    } else {
        refusal = REFUSE(OVERLOADED, "it is out of memory");
    }
    buffer_free(&swapped.text);
    return refusal;
}

static void send_on(struct exchange *exchange, struct upstream *upstream)
{
    exchange->upstream = upstream;
    upstream->exchange = exchange;
    exchange->step = STEP_FORWARDING;
    exchange->progressed = clock_steady();
    struct refusal refusal = send_head(exchange);
    if (refusal.code)
        exchange_stop(exchange, refusal, END_CUT);
    else
        exchange_upstream_drained(exchange);
}

static struct pool_key pool_key_for(const struct exchange *exchange)
{
    struct pool_key key;
    pool_key_set(&key, exchange->sandbox->record.id, &exchange->request->origin, &exchange->endpoint);
    return key;
}

static void on_dialled(void *context, const struct dialled *result)
{
    struct exchange *exchange = context;
    exchange->dial = NULL;
    exchange->endpoint = result->endpoint;
    struct pool_key key = pool_key_for(exchange);
    struct upstream *upstream =
        result->stream ? upstream_adopt(exchange->gateway, result->stream, &key) : NULL;
    if (upstream)
        send_on(exchange, upstream);
    else
        exchange_stop(exchange, result->stream ? REFUSE(OVERLOADED, "it is out of memory") : result->failure,
                      result->failure.code == REFUSAL_UPSTREAM_TIMEOUT ? END_TIMEOUT : END_UPSTREAM_FAILED);
}

static void dial(struct exchange *exchange)
{
    struct gateway *gateway = exchange->gateway;
    exchange->step = STEP_DIALLING;
    exchange->dial =
        dial_start(gateway->loop, gateway->state->tls, &exchange->request->origin, &exchange->route,
                   gateway_settings(gateway)->connect_timeout, on_dialled, exchange);
    if (!exchange->dial)
        exchange_stop(exchange, REFUSE(OVERLOADED, "it is out of memory"), END_UPSTREAM_FAILED);
}

static bool is_repeatable(const struct exchange *exchange)
{
    return exchange->verdict.effect == EFFECT_READ && exchange->request->length == 0;
}

void exchange_connect(struct exchange *exchange)
{
    if (exchange->dial)
        dial_cancel(exchange->dial);
    exchange->dial = NULL;
    for (size_t i = 0; i < exchange->route.count; i++) {
        exchange->endpoint = exchange->route.items[i];
        struct pool_key key = pool_key_for(exchange);
        struct upstream *upstream = upstream_reuse(exchange->gateway, &key, !is_repeatable(exchange));
        if (upstream) {
            send_on(exchange, upstream);
            return;
        }
    }
    exchange->endpoint.port = 0;
    dial(exchange);
}

bool exchange_wants_request_body(struct exchange *exchange)
{
    struct upstream *up = exchange->upstream;
    bool wants = exchange->step == STEP_HOLDING ||
                 (exchange->step == STEP_FORWARDING && exchange->held.len == 0 && !up->ops->is_congested(up));
    exchange->request_stalled = !wants;
    return wants;
}

void exchange_request_body(struct exchange *exchange, struct slice bytes)
{
    exchange->progressed = clock_steady();
    if (exchange->step == STEP_HOLDING) {
        exchange_hold(exchange, bytes);
        return;
    }
    exchange->bytes_up += bytes.len;
    exchange->upstream->ops->send_body(exchange->upstream, bytes);
}

/* The decision is over, so a trailer that it would have looked at is dropped. */
static void drop_judged_trailers(const struct exchange *exchange, struct fields *trailers)
{
    struct credentials credentials = exchange->gateway->state->policy->credentials;
    size_t kept = 0;
    for (size_t i = 0; i < trailers->count; i++) {
        struct slice name = trailers->items[i].name;
        if (!request_field_steers(name) &&
            !credentials_use_field(credentials, &exchange->request->origin, name))
            trailers->items[kept++] = trailers->items[i];
    }
    trailers->count = kept;
}

void exchange_request_end(struct exchange *exchange, struct fields trailers)
{
    exchange->request_received = true;
    if (exchange->step == STEP_HOLDING) {
        exchange_hold(exchange, SLICE(""));
        return;
    }
    drop_judged_trailers(exchange, &trailers);
    exchange->request_sent = true;
    exchange->upstream->ops->send_end(exchange->upstream, trailers);
}

void exchange_upstream_drained(struct exchange *exchange)
{
    send_held(exchange);
    if (exchange->request_stalled && !exchange->request_received && exchange_wants_request_body(exchange))
        exchange->downstream->ops->resume(exchange->downstream);
}

/* An origin must not be able to pass its own answer off as keygate's. */
static bool is_ours_to_say(struct slice name)
{
    return slice_equal_nocase(name, SLICE("keygate-code"));
}

void exchange_response_head(struct exchange *exchange, struct response *response)
{
    exchange->progressed = clock_steady();
    if (response->status == 101 || (response->status < 200 && ++exchange->interim_responses > INTERIM_MAX)) {
        exchange_stop(exchange,
                      REFUSE(UPSTREAM_PROTOCOL, response->status == 101
                                                    ? "the origin switched protocols unasked"
                                                    : "the origin sent too many interim responses"),
                      END_UPSTREAM_FAILED);
        return;
    }
    if (response->status == 100)
        return; /* the downstream says that itself, when the body is wanted */
    if (response->status >= 200)
        exchange->status = response->status;
    fields_remove(&response->fields, is_ours_to_say);
    exchange->downstream->ops->send_head(exchange->downstream, response, REFUSAL_NONE);
}

bool exchange_wants_response_body(struct exchange *exchange)
{
    exchange->response_stalled = exchange->downstream->ops->is_congested(exchange->downstream);
    return !exchange->response_stalled;
}

void exchange_response_body(struct exchange *exchange, struct slice bytes)
{
    exchange->progressed = clock_steady();
    exchange->bytes_down += bytes.len;
    exchange->downstream->ops->send_body(exchange->downstream, bytes);
}

void exchange_downstream_drained(struct exchange *exchange)
{
    if (exchange->upstream && exchange->response_stalled && exchange_wants_response_body(exchange))
        exchange->upstream->ops->resume(exchange->upstream);
}

static void let_go_of_upstream(struct exchange *exchange)
{
    exchange->upstream->exchange = NULL;
    exchange->upstream = NULL;
}

void exchange_response_end(struct exchange *exchange, struct fields trailers)
{
    let_go_of_upstream(exchange);
    exchange_drop_held(exchange);
    exchange->step = STEP_DELIVERING;
    exchange->downstream->ops->send_end(exchange->downstream, trailers);
}

void exchange_upstream_failed(struct exchange *exchange, struct refusal refusal, bool silent)
{
    /* The origin may have closed an idle connection just as it was reused (RFC 9112, section 9.3.1). */
    bool retry = silent && exchange->upstream->reused && !exchange->retried && is_repeatable(exchange);
    let_go_of_upstream(exchange);
    exchange->retried = true;
    if (retry)
        dial(exchange);
    else
        exchange_stop(exchange, refusal, END_UPSTREAM_FAILED);
}
