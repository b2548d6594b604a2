#include "share_internal.h"

bool loop_init(struct loop *loop)
{
    *loop = (struct loop){ .base = event_base_new() };
    return loop->base && (loop->shares = shares_new(loop));
}

void loop_destroy(struct loop *loop)
{
    shares_free(loop->shares);
    loop->shares = NULL;
    if (loop->base)
        event_base_free(loop->base);
    loop->base = NULL;
}

void loop_defer(struct loop *loop, enum stage stage, struct task *task)
{
    if (task->link.list)
        return;
    task->share = loop->current;
    list_append(&loop->tasks[stage], &task->link);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

void tasks_wake(struct loop *loop, struct list *waiting)
{
    list_append_all(&loop->tasks[STAGE_WORK], waiting);
}

static bool run_stage(struct loop *loop, enum stage stage)
{
    bool ran = false;
    for (struct link *link; (link = list_pop(&loop->tasks[stage])); ran = true) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        share_enter(loop, task->share);
        task->run(task);
    }
    return ran;
}

void loop_settle_urgent(struct loop *loop)
{
    for (bool busy = true; busy;) {
        busy = false;
        for (enum stage stage = STAGE_WORK; stage < STAGE_FREE; stage++)
            busy |= run_stage(loop, stage);
    }
    run_stage(loop, STAGE_FREE);
}

void loop_settle(struct loop *loop)
{
    loop_settle_urgent(loop);
    run_stage(loop, STAGE_RECLAIM);
    share_enter(loop, NULL);
}

void loop_turn(struct loop *loop)
{
    tasks_wake(loop, &loop->tasks[STAGE_NEXT_TURN]);
    bool has_work = shares_begin_turn(loop) || loop->tasks[STAGE_WORK].count > 0;
    /* Without EVLOOP_ONCE, libevent would poll again for as long as any socket stayed ready. */
    event_base_loop(loop->base, EVLOOP_ONCE | (has_work ? EVLOOP_NONBLOCK : 0));
    shares_run_postponed(loop);
    loop_settle(loop);
}
