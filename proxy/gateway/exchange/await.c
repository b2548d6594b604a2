#include "await.h"

#include "exchange_internal.h"

static void look(struct task *woken)
{
    struct exchange *exchange = CONTAINER_OF(woken, struct exchange, awaited.look);
    struct control_task *task = exchange->awaited.task;
    if (task && task->state != CONTROL_TASK_DONE) {
        list_append(&exchange->gateway->storing, &woken->link);
        return;
    }
    exchange->awaited.task = NULL;
    enum step next = step_resume(exchange, task);
    control_task_release(task);
    exchange_go(exchange, next);
}

enum step await_store(struct exchange *exchange)
{
    exchange->awaited.look.run = look;
    list_append(&exchange->gateway->storing, &exchange->awaited.look.link);
    return STEP_WAIT;
}

enum step await_task(struct exchange *exchange, struct control_task *task, enum step step)
{
    INVARIANT(!exchange->awaited.task);
    if (!task || task->text.failed || task->packed_request.failed) {
        control_task_release(task);
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    }
    exchange->awaited.task = task;
    exchange->awaited.look.run = look;
    list_append(&exchange->gateway->storing, &exchange->awaited.look.link);
    task_queues_post(&exchange->gateway->state->task_queues, QUEUE_CONTROL_TASKS, task);
    return step;
}

bool await_give_up(struct exchange *exchange, struct refusal why)
{
    return !exchange->awaited.task || control_task_abandon(exchange->awaited.task, why);
}

void await_cancel(struct exchange *exchange)
{
    struct control_task *task = exchange->awaited.task;
    task_cancel(&exchange->awaited.look);
    if (task)
        control_task_abandon(task, exchange->outcome.refusal);
    control_task_release(task);
    exchange->awaited.task = NULL;
}
