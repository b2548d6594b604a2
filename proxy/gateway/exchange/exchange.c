/* Opening, closing and freeing an exchange. What happens in between is in steps.c. */
#include "exchange_internal.h"

#include "keygate/base/recycle.h"
#include "keygate/base/wipe.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    memory_release(exchange);
    filters_free(exchange);
    body_free(exchange);
    allowance_free(exchange);
    plan_drop(exchange);
    explanation_free(exchange);
    approval_free(exchange);
    budgeting_free(exchange);
    charge_free(exchange);
    keys_free(exchange);
    internal_free(exchange);
    /* keygate writes its own requests with their keys in them. */
    (exchange->sandbox == exchange->gateway->state->own ? wiping_free : recycle_free_any)(exchange->request);
    recycle_free(exchange, sizeof *exchange);
}

bool exchange_open(const struct caller *caller, struct request *request, struct downstream *side, bool quiet)
{
    struct exchange *exchange = recycle_malloc(sizeof *exchange);
    if (!exchange) {
        free(request);
        return false;
    }
    bool is_approved = caller->own_request && !caller_is_keygate(caller);
    memset(exchange, 0, sizeof *exchange); /* a compound literal would be built on the stack, and copied */
    exchange->release.run = release;
    exchange->gateway = caller->gateway;
    exchange->sandbox = caller->sandbox;
    exchange->caller = caller;
    exchange->downstream = side;
    exchange->request = request;
    exchange->id = is_approved ? caller->own_request->control_task.id : request_id_new(clock_wall());
    exchange->started = clock_steady();
    memory_start(exchange);
    body_start(exchange);
    log_start(exchange, quiet);
    if (is_approved)
        approval_take(exchange, APPROVAL_WHOLE, caller->own_request->approver);
    side->exchange = exchange;
    list_append(&caller->gateway->exchanges, &exchange->link);
    exchange_go(exchange, STEP_DECIDE);
    return true;
}

void exchange_move(struct exchange *exchange, struct downstream *side)
{
    exchange->downstream->exchange = NULL;
    exchange->downstream = side;
    side->exchange = exchange;
}

void exchange_release_if_done(struct exchange *exchange)
{
    bool is_closed = !exchange->link.list;
    if (is_closed && !exchange->job)
        loop_defer(exchange->gateway->loop, STAGE_FREE, &exchange->release);
}

enum step step_close(struct exchange *exchange)
{
    exchange_leave_origin(exchange);
    filters_finish(exchange);
    log_close(exchange);
    filters_close(exchange);
    exchange->downstream->exchange = NULL;
    list_remove(&exchange->link);
    exchange_release_if_done(exchange);
    return STEP_CLOSED;
}

enum step step_abort(struct exchange *exchange)
{
    /* What an origin sent before it failed is the client's to have. After any other ending, it is not. */
    bool is_worth_having = exchange->response.status != 0 && exchange->outcome.end == END_UPSTREAM_FAILED;
    enum step next = step_close(exchange);
    exchange->downstream->ops->abort(exchange->downstream, !is_worth_having);
    return next;
}

void exchange_delivered(struct exchange *exchange)
{
    exchange_go(exchange, STEP_CLOSE);
}
