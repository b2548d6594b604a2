#include "own_client.h"
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/http/packed_request.h"

#include <stdio.h>
#include <stdlib.h>

enum { ANSWER_KEPT = 256 * 1024 };

struct own_client {
    struct link link;
    struct task pump, release;
    struct downstream side;
    struct caller caller;
    struct own_request *own_request;
    const struct exchange *exchange; /* unlike the side's, it can be read until the end of the turn */

    struct slice unsent;
    bool request_ended, response_ended;
    struct buffer answer;
    enum coding coding;
};

static struct own_client *of(const struct downstream *side)
{
    return CONTAINER_OF(side, struct own_client, side);
}

static void hand_back(struct gateway *gateway, struct own_request *own_request, struct refusal refusal)
{
    own_request->control_task.refusal = refusal;
    task_queues_post(&gateway->state->task_queues, QUEUE_CONTROL_TASKS, &own_request->control_task);
    control_task_release(&own_request->control_task);
}

static void release(struct task *task)
{
    struct own_client *own_client = CONTAINER_OF(task, struct own_client, release);
    buffer_free(&own_client->answer);
    free(own_client);
}

/* Once the exchange has closed. `otherwise` is the outcome if the exchange has no refusal. */
static void finish(struct own_client *own_client, struct refusal otherwise)
{
    const struct exchange *exchange = own_client->exchange;
    struct own_request *own_request = own_client->own_request;
    own_request->may_have_arrived =
        exchange && exchange->sending.has_reached_origin && !exchange->connection.was_unprocessed;
    if (exchange)
        own_request->address = exchange->connection.endpoint;
    buffer_free(&own_request->control_task.packed_request);
    own_request->is_cut |= !coding_decode(own_client->coding, buffer_slice(&own_client->answer), ANSWER_KEPT,
                                          &own_request->control_task.packed_request) ||
                           !own_client->response_ended;
    hand_back(own_client->caller.gateway, own_request,
              exchange && exchange->outcome.refusal.code ? exchange->outcome.refusal : otherwise);
    list_remove(&own_client->link);
    task_cancel(&own_client->pump);
    loop_defer(own_client->caller.gateway->loop, STAGE_FREE, &own_client->release);
}

static void pump(struct task *task)
{
    struct own_client *own_client = CONTAINER_OF(task, struct own_client, pump);
    struct downstream *side = &own_client->side;
    if (own_client->response_ended) {
        exchange_delivered(side->exchange);
        finish(own_client, NO_REFUSAL);
    }
    while (side->exchange && !own_client->request_ended && exchange_wants_request_body(side->exchange)) {
        struct slice piece = slice_head(own_client->unsent, BODY_PIECE);
        own_client->unsent = slice_from(own_client->unsent, piece.len);
        own_client->request_ended = piece.len == 0;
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
    struct own_request *own_request = of(side)->own_request;
    const struct field *location = fields_find(response->fields, SLICE("location"));
    own_request->status = response->status;
    if (location)
        snprintf(own_request->location, sizeof own_request->location, "%.*s", SLICE_ARG(location->value));
    of(side)->coding = coding_of_response(response);
}

static void send_body(struct downstream *side, struct slice bytes)
{
    struct own_client *own_client = of(side);
    struct slice kept =
        slice_head(bytes, own_client->own_request->status ? ANSWER_KEPT - own_client->answer.len : 0);
    buffer_add(&own_client->answer, kept);
    own_client->own_request->is_cut |= kept.len < bytes.len || own_client->answer.failed;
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

static void start(struct gateway *gateway, struct own_request *own_request)
{
    static const struct downstream_ops ops = {
        .send_head = send_head,
        .send_body = send_body,
        .send_end = send_end,
        .abort = abort_response,
        .resume = resume,
        .is_congested = is_congested,
        .made_progress = made_progress,
    };
    struct slice body;
    struct request *request =
        packed_request_read(buffer_slice(&own_request->control_task.packed_request), &body);
    struct own_client *own_client = request ? malloc(sizeof *own_client) : NULL;
    if (!own_client) {
        free(request);
        hand_back(gateway, own_request, OUT_OF_MEMORY);
        return;
    }
    *own_client = (struct own_client){
        .pump.run = pump,
        .release.run = release,
        .side.ops = &ops,
        .caller = { .gateway = gateway,
                    .sandbox = own_request->control_task.sandbox,
                    .own_request = own_request },
        .own_request = own_request,
        .unsent = body,
        .request_ended = body.len == 0,
        .answer.sensitive = true,
    };
    list_append(&gateway->own_clients, &own_client->link);
    resume(&own_client->side);
    if (exchange_open(&own_client->caller, request, &own_client->side, false))
        own_client->exchange = own_client->side.exchange;
    else
        finish(own_client, OUT_OF_MEMORY);
}

void own_clients_start(struct gateway *gateway)
{
    for (struct control_task *control_task;
         (control_task = task_queues_take(&gateway->state->task_queues, QUEUE_OWN_REQUESTS));)
        start(gateway, CONTAINER_OF(control_task, struct own_request, control_task));
}

size_t own_clients_worth_waiting_for(const struct gateway *gateway)
{
    size_t count = 0;
    LIST_EACH(link, &gateway->own_clients) {
        const struct caller *caller = &CONTAINER_OF(link, struct own_client, link)->caller;
        count += !caller_is_keygate(caller) || caller_calls_provider(caller);
    }
    return count;
}

void own_clients_stop(struct gateway *gateway)
{
    LIST_EACH(link, &gateway->own_clients) {
        struct own_client *own_client = CONTAINER_OF(link, struct own_client, link);
        exchange_downstream_gone(own_client->side.exchange, END_SHUTDOWN);
        finish(own_client, STOPPING);
    }
}
