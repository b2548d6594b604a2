/* Waiting for the control thread. */
#include "exchange_internal.h"

#include "keygate/os/clock.h"

static void look_at_control_task(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, storing);
    struct control_task *control_task = exchange->control_task;
    if (control_task->state != CONTROL_TASK_DONE) {
        list_append(&exchange->gateway->storing, &task->link);
        return;
    }
    exchange->control_task = NULL;
    exchange->after_control_task(exchange, control_task);
    control_task_release(control_task);
}

void exchange_await(struct exchange *exchange, struct control_task *control_task, enum step step,
                    control_task_sequel *sequel)
{
    exchange->step = step; /* first, or a stop could wait for a log line that has been written */
    if (!control_task || control_task->text.failed || control_task->packed_request.failed) {
        control_task_release(control_task);
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
        return;
    }
    exchange->control_task = control_task;
    exchange->after_control_task = sequel;
    exchange->progressed = clock_steady();
    exchange->storing.run = look_at_control_task;
    list_append(&exchange->gateway->storing, &exchange->storing.link);
    task_queues_post(&exchange->gateway->state->task_queues, QUEUE_CONTROL_TASKS, control_task);
}

void exchange_stop_awaiting(struct exchange *exchange)
{
    task_cancel(&exchange->storing);
    if (exchange->control_task)
        control_task_abandon(exchange->control_task, exchange->refusal);
    control_task_release(exchange->control_task);
    exchange->control_task = NULL;
}
