/*
 * One thread's event loop. A turn handles the sockets that are ready, then runs the tasks that they left,
 * stage by stage. So audit lines and socket writes go in batches. What is closed during a turn is freed only
 * at its end, so no callback meets freed memory.
 */
#pragma once

#include "keygate/base/list.h"

#include <event2/event.h>

enum stage {
    STAGE_WORK,
    STAGE_AUDIT,
    STAGE_FLUSH,
    STAGE_FREE,      /* once the three above have no more to do */
    STAGE_RECLAIM,   /* slow freeing, which touches nothing that is shared */
    STAGE_NEXT_TURN, /* after the other connections have had their go */
    STAGES,
};

struct task {
    struct link link;
    void (*run)(struct task *task);
    struct share *share; /* which it is charged to; loop_defer() sets it */
};

struct loop {
    struct event_base *base;
    struct list tasks[STAGES];
    struct shares *shares; /* see share.h */
    struct share *current;
};

MUST_USE bool loop_init(struct loop *loop);
void loop_destroy(struct loop *loop);

/* Has the task run in that stage. Does nothing if it is already waiting. */
void loop_defer(struct loop *loop, enum stage stage, struct task *task);
/* Takes a task out of whichever list it waits in, if any. */
void task_cancel(struct task *task);
/* Moves to STAGE_WORK all tasks that wait in a list of the caller's. */
void tasks_wake(struct loop *loop, struct list *waiting);

/* Waits for something to happen, and deals with it. */
void loop_turn(struct loop *loop);
/* Runs the waiting tasks of the stages before STAGE_RECLAIM. */
void loop_settle_urgent(struct loop *loop);
/* Runs the waiting tasks, those of STAGE_RECLAIM too. */
void loop_settle(struct loop *loop);
