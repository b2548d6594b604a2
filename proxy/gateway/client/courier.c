#include "courier.h"
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/parcel.h"

#include <stdio.h>
#include <stdlib.h>

enum { ANSWER_KEPT = 256 * 1024 };

struct courier {
    struct link link;
    struct task pump, release;
    struct downstream side;
    struct caller caller;
    struct dispatch *dispatch;
    const struct exchange *exchange; /* unlike the side's, it can be read until the end of the turn */

    struct slice unsent;
    bool request_ended, response_ended;
    struct buffer answer;
    enum coding coding;
};

static struct courier *of(const struct downstream *side)
{
    return CONTAINER_OF(side, struct courier, side);
}

static void hand_back(struct gateway *gateway, struct dispatch *dispatch, struct refusal refusal)
{
    dispatch->errand.refusal = refusal;
    desk_post(&gateway->state->desk, TRAY_ERRANDS, &dispatch->errand);
    errand_release(&dispatch->errand);
}

static void release(struct task *task)
{
    struct courier *courier = CONTAINER_OF(task, struct courier, release);
    buffer_free(&courier->answer);
    free(courier);
}

/* Once the exchange has closed. `otherwise` is the outcome if the exchange has no refusal. */
static void finish(struct courier *courier, struct refusal otherwise)
{
    const struct exchange *exchange = courier->exchange;
    struct dispatch *dispatch = courier->dispatch;
    dispatch->may_have_arrived = exchange && exchange->has_reached_origin && !exchange->unprocessed;
    if (exchange)
        dispatch->address = exchange->endpoint;
    buffer_free(&dispatch->errand.parcel);
    dispatch->is_cut |= !coding_decode(courier->coding, buffer_slice(&courier->answer), ANSWER_KEPT,
                                       &dispatch->errand.parcel) ||
                        !courier->response_ended;
    hand_back(courier->caller.gateway, dispatch,
              exchange && exchange->refusal.code ? exchange->refusal : otherwise);
    list_remove(&courier->link);
    task_cancel(&courier->pump);
    loop_defer(courier->caller.gateway->loop, STAGE_FREE, &courier->release);
}

static void pump(struct task *task)
{
    struct courier *courier = CONTAINER_OF(task, struct courier, pump);
    struct downstream *side = &courier->side;
    if (courier->response_ended) {
        exchange_delivered(side->exchange);
        finish(courier, NO_REFUSAL);
    }
    while (side->exchange && !courier->request_ended && exchange_wants_request_body(side->exchange)) {
        struct slice piece = slice_head(courier->unsent, BODY_PIECE);
        courier->unsent = slice_from(courier->unsent, piece.len);
        courier->request_ended = piece.len == 0;
        if (piece.len > 0)
            exchange_request_body(side->exchange, piece);
        else
            exchange_request_end(side->exchange, (struct fields){ 0 });
    }
}

static void resume(struct downstream *side)
{
    loop_defer(of(side)->caller.gateway->loop, STAGE_WORK, &of(side)->pump);
}

static void send_head(struct downstream *side, const struct response *response, enum refusal_code refusal)
{
    if (refusal || response->status < 200)
        return;
    struct dispatch *dispatch = of(side)->dispatch;
    const struct field *location = fields_find(response->fields, SLICE("location"));
    dispatch->status = response->status;
    if (location)
        snprintf(dispatch->location, sizeof dispatch->location, "%.*s", SLICE_ARG(location->value));
    of(side)->coding = coding_of(response->fields, SLICE("content-encoding"));
}

static void send_body(struct downstream *side, struct slice bytes)
{
    struct courier *courier = of(side);
    struct slice kept = slice_head(bytes, courier->dispatch->status ? ANSWER_KEPT - courier->answer.len : 0);
    buffer_add(&courier->answer, kept);
    courier->dispatch->is_cut |= kept.len < bytes.len || courier->answer.failed;
}

static void send_end(struct downstream *side, struct fields trailers)
{
    (void)trailers;
    of(side)->response_ended = true;
    resume(side);
}

static void abort_response(struct downstream *side, bool discard)
{
    (void)discard;
    finish(of(side), OUT_OF_MEMORY);
}

static bool is_congested(const struct downstream *side)
{
    (void)side;
    return false;
}

static bool made_progress(struct downstream *side)
{
    (void)side;
    return false;
}

static void start(struct gateway *gateway, struct dispatch *dispatch)
{
    static const struct downstream_ops ops = { send_head, send_body,    send_end,      abort_response,
                                               resume,    is_congested, made_progress, NULL };
    struct slice body;
    struct request *request = parcel_read(buffer_slice(&dispatch->errand.parcel), &body);
    struct courier *courier = request ? malloc(sizeof *courier) : NULL;
    if (!courier) {
        free(request);
        hand_back(gateway, dispatch, OUT_OF_MEMORY);
        return;
    }
    *courier = (struct courier){
        .pump.run = pump,
        .release.run = release,
        .side.ops = &ops,
        .caller = { .gateway = gateway, .sandbox = dispatch->errand.sandbox, .dispatch = dispatch },
        .dispatch = dispatch,
        .unsent = body,
        .request_ended = body.len == 0,
        .answer.sensitive = true,
    };
    list_append(&gateway->couriers, &courier->link);
    resume(&courier->side);
    if (exchange_open(&courier->caller, request, &courier->side, false))
        courier->exchange = courier->side.exchange;
    else
        finish(courier, OUT_OF_MEMORY);
}

void couriers_start(struct gateway *gateway)
{
    for (struct errand *errand; (errand = desk_take(&gateway->state->desk, TRAY_DISPATCHES));)
        start(gateway, CONTAINER_OF(errand, struct dispatch, errand));
}

size_t couriers_worth_waiting_for(const struct gateway *gateway)
{
    size_t count = 0;
    LIST_EACH(link, &gateway->couriers) {
        const struct caller *caller = &CONTAINER_OF(link, struct courier, link)->caller;
        count += !caller_is_keygate(caller) || caller_calls_provider(caller);
    }
    return count;
}

void couriers_stop(struct gateway *gateway)
{
    LIST_EACH(link, &gateway->couriers) {
        struct courier *courier = CONTAINER_OF(link, struct courier, link);
        exchange_downstream_gone(courier->side.exchange, END_SHUTDOWN);
        finish(courier, STOPPING);
    }
}
