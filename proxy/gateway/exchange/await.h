/* Waiting for the control thread. When it is done, the step's `resume` in steps.c is called. */
#pragma once

#include "steps.h"

struct awaited {
    struct task look;          /* sees whether it is done, each time that the worker is woken */
    struct control_task *task; /* NULL if there is none */
};

/*
 * Posts `task` and takes it over. Gives `step`, which is where the exchange waits: STEP_WAIT for the one that
 * it is in. A task that is NULL or incomplete for want of memory stops the exchange.
 */
MUST_USE enum step await_task(struct exchange *exchange, struct control_task *task, enum step step);
/* Waits with no task, until the control thread next wakes the worker. */
MUST_USE enum step await_store(struct exchange *exchange);
/* Tells the control thread that nobody waits any more. False if that is too late, since the task is done. */
MUST_USE bool await_give_up(struct exchange *exchange, struct refusal why);
/* Stops waiting, whether or not the task is done. */
void await_cancel(struct exchange *exchange);
