/*
 * One thread's event loop. A turn handles the sockets that are ready, then runs the tasks that they left,
 * stage by stage. That batches audit lines and socket writes, and lets closing only mark: memory goes at the
 * end.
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

/* Does nothing if the task is already waiting. */
void loop_defer(struct loop *loop, enum stage stage, struct task *task);
void task_cancel(struct task *task);
/* A task can also wait in a list of its own. This moves all of those to STAGE_WORK. */
void tasks_wake(struct loop *loop, struct list *waiting);

/* Waits for something to happen, and deals with it. */
void loop_turn(struct loop *loop);
/* Run the waiting tasks. The first stops short of STAGE_RECLAIM. */
void loop_settle_urgent(struct loop *loop);
void loop_settle(struct loop *loop);
