#include "body.h"

#include "exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/git.h"
#include "keygate/os/clock.h"

enum {
    QUICK_BODY_MAX = 64 * 1024, /* no policy takes more than a few milliseconds over this much */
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

/* Saves copying the body each time that its buffer would double. */
static void make_room_for_all(struct exchange *exchange)
{
    struct request_body *body = &exchange->body;
    int64_t length = exchange->request->length;
    if (length <= 0 || exchange->allowance.reserved < (uint64_t)length)
        return;
    spare_buffers_grow(&exchange->gateway->spare_buffers, &body->held, (size_t)length);
    inspection_receive(&body->inspection, buffer_slice(&body->held), false);
}

enum step step_hold_body(struct exchange *exchange)
{
    size_t len = exchange->body.held.len;
    plan_drop(exchange);
    if (!allowance_reserve(exchange))
        return STEP_AWAIT_ROOM;
    exchange->body.held.cap = max_inspect(exchange) + BUFFER_DEFAULT_CAP;
    make_room_for_all(exchange);
    if (exchange->body.held.failed)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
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

static enum step hold(struct exchange *exchange, struct slice bytes)
{
    struct request_body *body = &exchange->body;
    buffer_add(&body->held, bytes);
    if (body->held.failed)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    if (body->is_received)
        allowance_reduce(exchange, body->held.len);
    body->inspection.limit = max_inspect(exchange);
    inspection_receive(&body->inspection, buffer_slice(&body->held), body->is_received);
    read_ahead_forget(exchange);
    return body->is_received || body->held.len > body->reconsider_at ? STEP_DECIDE : STEP_WAIT;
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
        exchange_go(exchange, hold(exchange, bytes));
    else
        go_on_after_filters(exchange, filters_request_body(exchange, bytes));
}

void exchange_request_end(struct exchange *exchange, struct fields trailers)
{
    exchange->body.is_received = true;
    if (exchange->progress.step == STEP_HOLD_BODY)
        exchange_go(exchange, hold(exchange, SLICE("")));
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

void body_free_excess(struct exchange *exchange)
{
    if (exchange->allowance.keeps_too_much)
        inspection_free(&exchange->body.inspection);
}

void body_drop_held(struct exchange *exchange)
{
    struct buffer *held = body_for_sending(exchange);
    allowance_reduce(exchange, 0);
    if (held->size == 0) {
        buffer_free(held); /* forgets a failure */
        return;
    }
    spare_buffers_put(&exchange->gateway->spare_buffers, held, clock_steady());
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

void body_mask_secret(struct exchange *exchange, const struct shape_find *find)
{
    struct buffer *held = &exchange->body.held;
    INVARIANT(find->end <= held->len);
    shape_find_mask(find, held->data + held->start + find->start);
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
