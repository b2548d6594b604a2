#include "sending.h"

#include "exchange_internal.h"

#include "keygate/os/clock.h"

static bool is_cookie(struct slice name)
{
    return slice_equal_nocase(name, SLICE("cookie"));
}

/* A cookie could hold somebody else's session, so a preset passes on only those where a key belongs. */
static struct refusal drop_other_cookies(const struct exchange *exchange, struct fields *fields,
                                         struct buffer *kept)
{
    for (size_t i = 0; i < fields->count; i++) {
        for (struct slice rest = fields->items[i].value; is_cookie(fields->items[i].name) && rest.len > 0;) {
            /* Some servers start another cookie at a comma or a space. */
            struct slice item = slice_trim(slice_next(&rest, ';')), pair = slice_next_of(&item, ", \t");
            struct slice value = pair, name = slice_next(&value, '=');
            if (credentials_use_cookie(exchange_credentials(exchange), &exchange->request->origin, name))
                buffer_printf(kept, "%s%.*s", kept->len > 0 ? "; " : "", SLICE_ARG(pair));
        }
    }
    fields_remove(fields, is_cookie);
    if (kept->len > 0)
        fields->items[fields->count++] = (struct field){ SLICE("Cookie"), buffer_slice(kept) };
    return kept->failed ? OUT_OF_MEMORY : NO_REFUSAL;
}

static struct refusal write_head(struct exchange *exchange, millis now)
{
    const struct rule *rule = exchange->verdict.rule;
    struct upstream *up = exchange->connection.upstream;
    struct swapped swapped;
    struct buffer cookies = { .sensitive = true };
    struct refusal refusal = keys_put(exchange, now, &swapped);
    if (!refusal.code && rule && rule->service)
        refusal = drop_other_cookies(exchange, &swapped.request.fields, &cookies);
    if (!refusal.code)
        refusal = filters_edit_request(exchange, &swapped.request.fields);
    if (!refusal.code) {
        up->ops->send_head(up, &swapped.request);
        exchange->sending.is_head_sent = exchange->sending.has_reached_origin = true;
        exchange->sending.is_end_sent = swapped.request.length == 0;
    }
    buffer_free(&cookies);
    buffer_free(&swapped.text);
    return refusal;
}

enum step step_send(struct exchange *exchange)
{
    millis now = clock_wall();
    INVARIANT(exchange->charge.is_done && exchange->log.owes_response_line &&
              !log_is_being_written(exchange));
    if (keys_have_lapsed(exchange, now))
        return keys_gather_again(exchange);

    /* The last look, however long the request has waited. */
    judge(exchange, &exchange->connection.endpoint, now);
    struct refusal refusal = exchange->verdict.refusal;
    if (!refusal.code)
        refusal = charge_check(exchange);
    if (!refusal.code)
        refusal = write_head(exchange, now);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);

    /* A tunnel's origin sends no head, and the client waits to be told that it is open. */
    struct response opened = { .status = 200, .length = LENGTH_UNKNOWN, .has_body = true };
    enum step next = exchange->request->is_tunnel ? response_take_head(exchange, &opened) : STEP_WAIT;
    /* The swap may have copied the body. */
    if (next == STEP_WAIT && exchange->body.held.len > 0)
        next = memory_check(exchange);
    return next == STEP_WAIT ? STEP_RELAY : next;
}

enum step step_relay(struct exchange *exchange)
{
    exchange_upstream_drained(exchange);
    return STEP_WAIT;
}

void exchange_upstream_drained(struct exchange *exchange)
{
    INVARIANT(exchange->progress.step == STEP_RELAY);
    sending_write_held(exchange);
    body_resume(exchange);
}

static void write_piece(struct exchange *exchange, struct slice bytes)
{
    struct upstream *up = exchange->connection.upstream;
    exchange->sending.bytes += bytes.len;
    up->ops->send_body(up, bytes);
}

/* A WebSocket's message can be more than a connection queues, and then waits where a held body would. */
enum step sending_write_body(struct exchange *exchange, struct slice bytes)
{
    bool is_too_much = exchange->request->wants_websocket && bytes.len > BUFFER_DEFAULT_CAP / 2;
    if (exchange->body.held.len == 0 && !is_too_much) {
        write_piece(exchange, bytes);
        return STEP_WAIT;
    }
    struct buffer *held = body_for_sending(exchange);
    held->cap = SIZE_MAX;
    buffer_add(held, bytes);
    if (held->failed)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    sending_write_held(exchange);
    return STEP_WAIT;
}

void sending_write_held(struct exchange *exchange)
{
    const struct upstream *up = exchange->connection.upstream;
    struct buffer *held = body_for_sending(exchange);
    while (held->len > 0 && !up->ops->is_congested(up)) {
        struct slice piece = slice_head(buffer_slice(held), BODY_PIECE);
        write_piece(exchange, piece);
        buffer_consume(held, piece.len);
        progress_note(exchange);
    }
    if (held->len > 0)
        return;
    body_drop_held(exchange);
    if (exchange->body.is_received && !exchange->sending.is_end_sent)
        sending_write_end(exchange, (struct fields){ 0 });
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
    struct credentials credentials = exchange_credentials(exchange);
    size_t kept = 0;
    for (size_t i = 0; i < trailers->count; i++) {
        struct slice name = trailers->items[i].name;
        if (!is_judged(exchange->gateway->state->policy, name) &&
            !credentials_use_field(credentials, &exchange->request->origin, name))
            trailers->items[kept++] = trailers->items[i];
    }
    trailers->count = kept;
}

void sending_write_end(struct exchange *exchange, struct fields trailers)
{
    struct upstream *up = exchange->connection.upstream;
    if (exchange->body.held.len > 0)
        return; /* it follows the last of that */
    drop_judged_trailers(exchange, &trailers);
    exchange->sending.is_end_sent = true;
    up->ops->send_end(up, trailers);
}

void sending_start_over(struct exchange *exchange)
{
    exchange->sending.is_head_sent = false;
}

void sending_reopen(struct exchange *exchange)
{
    exchange->sending.is_end_sent = false;
}

/* A rule may call a POST a read, as a model's is, but that one still costs each time. */
bool sending_is_harmless(const struct exchange *exchange)
{
    return exchange->verdict.effect == EFFECT_READ && method_is_safe(exchange->request->method) &&
           !exchange->charge.receipt.use && !exchange->approval.given && !exchange->clearance.grant;
}

bool sending_is_repeatable(const struct exchange *exchange)
{
    return sending_is_harmless(exchange) && exchange->request->length == 0;
}
