#include "body.h"

#include "exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/git.h"

enum {
    QUICK_BODY_MAX = 64 * 1024, /* no policy takes more than a few milliseconds over this much */
    HELD_BODIES_EACH = 4,       /* a sandbox may hold this many times max_inspect */
    FREE_OF_CHARGE = 8 * 1024,  /* of what is kept beside the held bytes */
};

static uint64_t max_inspect(const struct exchange *exchange)
{
    return gateway_settings(exchange->gateway)->max_inspect;
}

void body_start(struct exchange *exchange)
{
    exchange->body.is_received = exchange->request->length == 0;
    exchange->body.inspection = inspection_start(exchange->request, max_inspect(exchange));
}

void body_free(struct exchange *exchange)
{
    if (exchange->body.kept_charged > 0)
        load_remove_held_bytes(&exchange->sandbox->load, exchange->body.kept_charged);
    inspection_free(&exchange->body.inspection);
}

static bool has_room(const struct exchange *exchange)
{
    const struct upstream *up = exchange->connection.upstream;
    switch (exchange->progress.step) {
    case STEP_HOLD_BODY:
    case STEP_DISCARD_BODY:
        return true;
    case STEP_RELAY:
        return exchange->body.held.len == 0 && !filters_are_paused(exchange, FOR_REQUEST) &&
               !up->ops->is_congested(up);
    default:
        return false;
    }
}

bool exchange_wants_request_body(struct exchange *exchange)
{
    exchange->body.is_stalled = !has_room(exchange);
    return !exchange->body.is_stalled;
}

void body_resume(struct exchange *exchange)
{
    if (exchange->body.is_stalled && !exchange->body.is_received && exchange_wants_request_body(exchange))
        exchange->downstream->ops->resume(exchange->downstream);
}

enum step step_hold_body(struct exchange *exchange)
{
    size_t len = exchange->body.held.len;
    plan_drop(exchange);
    /* A body that trickles in is not read over and over. */
    exchange->body.reconsider_at = size_min(len + len / 8, max_inspect(exchange));
    body_resume(exchange);
    return STEP_WAIT;
}

enum step step_discard_body(struct exchange *exchange)
{
    body_resume(exchange);
    return STEP_WAIT;
}

static void hold(struct exchange *exchange, struct slice bytes)
{
    struct request_body *body = &exchange->body;
    uint64_t limit = max_inspect(exchange);
    uint64_t held_by_sandbox = load_add_held_bytes(&exchange->sandbox->load, bytes.len);
    body->held_charged += bytes.len;
    body->held.cap = limit + BUFFER_DEFAULT_CAP;
    buffer_add(&body->held, bytes);
    body->inspection.limit = limit;
    inspection_receive(&body->inspection, buffer_slice(&body->held), body->is_received);
    read_ahead_forget(exchange);

    if (body->held.failed)
        exchange_go(exchange, exchange_refuse(exchange, OUT_OF_MEMORY));
    else
        exchange_go(exchange,
                    body->is_received || body->held.len > body->reconsider_at ? STEP_DECIDE : STEP_WAIT);
    /* Only now, since the piece may have been all that the decision needed. */
    if (step_is_reading(exchange->progress.step) && held_by_sandbox > HELD_BODIES_EACH * limit)
        exchange_go(exchange, exchange_refuse(exchange, TOO_MUCH_HELD));
}

/* A discarded body still passes the filters that observe, and each piece may be the last worth waiting for.
 */
static void go_on_after_filters(struct exchange *exchange, enum step next)
{
    bool is_discarding = exchange->progress.step == STEP_DISCARD_BODY;
    exchange_go(exchange, is_discarding && next == STEP_WAIT ? STEP_REPLY : next);
}

void exchange_request_body(struct exchange *exchange, struct slice bytes)
{
    progress_note(exchange);
    exchange->body.bytes_received += bytes.len;
    if (exchange->progress.step == STEP_HOLD_BODY)
        hold(exchange, bytes);
    else
        go_on_after_filters(exchange, filters_request_body(exchange, bytes));
}

void exchange_request_end(struct exchange *exchange, struct fields trailers)
{
    exchange->body.is_received = true;
    if (exchange->progress.step == STEP_HOLD_BODY)
        hold(exchange, SLICE(""));
    else
        go_on_after_filters(exchange, filters_request_end(exchange, trailers));
}

void body_reopen(struct exchange *exchange)
{
    exchange->body.is_received = false;
}

void body_reconsider_soon(struct exchange *exchange)
{
    exchange->body.reconsider_at = 0;
}

bool body_is_costly(const struct exchange *exchange)
{
    const struct request_body *body = &exchange->body;
    if (body->held.len == 0)
        return false;
    /* Only a push is read before it is whole. */
    if (coding_of(exchange->request->fields, SLICE("content-encoding")) != CODING_IDENTITY)
        return body->is_received || git_type_is_push(exchange->request);
    return body->is_received && body->held.len > QUICK_BODY_MAX;
}

bool body_may_keep(struct exchange *exchange, size_t kept, uint64_t least_allowance)
{
    struct request_body *body = &exchange->body;
    if (kept <= FREE_OF_CHARGE || kept <= body->kept_charged)
        return true;
    size_t more = kept - body->kept_charged;
    body->kept_charged = kept;
    uint64_t total = load_add_held_bytes(&exchange->sandbox->load, more);
    body->keeps_too_much = total > least_allowance && total > HELD_BODIES_EACH * max_inspect(exchange);
    return !body->keeps_too_much;
}

void body_free_excess(struct exchange *exchange)
{
    if (exchange->body.keeps_too_much)
        inspection_free(&exchange->body.inspection);
}

void body_uncharge_held(struct exchange *exchange)
{
    if (exchange->body.held_charged > 0)
        load_remove_held_bytes(&exchange->sandbox->load, exchange->body.held_charged);
    exchange->body.held_charged = 0;
}

void body_drop_held(struct exchange *exchange)
{
    bool has_shrunk = exchange->body.held.size > 0;
    body_uncharge_held(exchange);
    buffer_free(body_for_sending(exchange));
    if (has_shrunk)
        memory_weigh(exchange);
}

struct shown_body body_hide_if(struct exchange *exchange, bool hides)
{
    struct inspection *inspection = &exchange->body.inspection;
    struct shown_body shown = { inspection->received, inspection->is_whole };
    if (hides)
        inspection_receive(inspection, SLICE(""), false);
    return shown;
}

void body_show(struct exchange *exchange, struct shown_body shown)
{
    inspection_receive(&exchange->body.inspection, shown.bytes, shown.is_whole);
}

struct buffer *body_for_sending(struct exchange *exchange)
{
    inspection_receive(&exchange->body.inspection, SLICE(""), false);
    return &exchange->body.held;
}

void body_overwrite(struct exchange *exchange, size_t at, struct slice bytes)
{
    struct buffer *held = &exchange->body.held;
    INVARIANT(at + bytes.len <= held->len);
    memcpy(held->data + held->start + at, bytes.ptr, bytes.len);
}

void body_lend(struct exchange *exchange, struct buffer *held, struct inspection *inspection)
{
    *held = exchange->body.held;
    *inspection = exchange->body.inspection;
    exchange->body.held = (struct buffer){ 0 };
    exchange->body.inspection = inspection_start(exchange->request, inspection->limit);
}

void body_take_back(struct exchange *exchange, const struct buffer *held, const struct inspection *inspection)
{
    inspection_free(&exchange->body.inspection);
    exchange->body.held = *held;
    exchange->body.inspection = *inspection;
}
