/* Waiting for the control thread. */
#include "exchange_internal.h"

#include "keygate/os/clock.h"

static void look_at_errand(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, storing);
    struct errand *errand = exchange->errand;
    if (errand->state != ERRAND_DONE) {
        list_append(&exchange->gateway->storing, &task->link);
        return;
    }
    exchange->errand = NULL;
    exchange->after_errand(exchange, errand);
    errand_release(errand);
}

void exchange_await(struct exchange *exchange, struct errand *errand, enum step step, errand_sequel *sequel)
{
    exchange->step = step; /* first, or a stop could wait for a log line that has been written */
    if (!errand || errand->text.failed || errand->parcel.failed) {
        errand_release(errand);
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
        return;
    }
    exchange->errand = errand;
    exchange->after_errand = sequel;
    exchange->progressed = clock_steady();
    exchange->storing.run = look_at_errand;
    list_append(&exchange->gateway->storing, &exchange->storing.link);
    desk_post(&exchange->gateway->state->desk, TRAY_ERRANDS, errand);
}

void exchange_stop_awaiting(struct exchange *exchange)
{
    task_cancel(&exchange->storing);
    if (exchange->errand)
        errand_abandon(exchange->errand, exchange->refusal);
    errand_release(exchange->errand);
    exchange->errand = NULL;
}
