#include "keygate/control/tasks.h"

#include "keygate/base/invariant.h"
#include "keygate/control/sandbox.h"
#include "keygate/os/spawn.h"

#include <stdlib.h>
#include <sys/eventfd.h>

void *control_task_new(size_t size, void (*run)(struct control *, struct control_task *),
                       struct sandbox *sandbox)
{
    struct control_task *control_task = calloc(1, size);
    struct buffer empty = { .cap = SIZE_MAX, .sensitive = true };
    if (!control_task)
        return NULL;
    sandbox_hold(sandbox);
    *control_task = (struct control_task){
        .run = run, .holders = 1, .sandbox = sandbox, .text = empty, .packed_request = empty
    };
    return control_task;
}

void control_task_release(struct control_task *control_task)
{
    if (!control_task || atomic_fetch_sub(&control_task->holders, 1) > 1)
        return;
    buffer_free(&control_task->text);
    buffer_free(&control_task->packed_request);
    sandbox_release(control_task->sandbox);
    free(control_task);
}

static bool close_control_task(struct control_task *control_task, enum control_task_state state)
{
    return atomic_compare_exchange_strong(&control_task->state,
                                          &(enum control_task_state){ CONTROL_TASK_OPEN }, state);
}

bool control_task_finish(struct control_task *control_task, struct refusal refusal)
{
    INVARIANT(thread_is_main());
    control_task->refusal = refusal;
    bool is_awaited = close_control_task(control_task, CONTROL_TASK_DONE);
    control_task_release(control_task);
    return is_awaited;
}

bool control_task_abandon(struct control_task *control_task, struct refusal why)
{
    if (control_task->state == CONTROL_TASK_ABANDONED)
        return true;
    control_task->left_because = why;
    return close_control_task(control_task, CONTROL_TASK_ABANDONED);
}

void task_queues_init(struct task_queues *task_queues, int bell)
{
    *task_queues = (struct task_queues){ .mutex = PTHREAD_MUTEX_INITIALIZER, .bell = bell };
}

void task_queues_clear(struct task_queues *task_queues)
{
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++) {
        for (struct link *link; (link = list_pop(&task_queues->queues[queue]));)
            control_task_release(CONTAINER_OF(link, struct control_task, link));
    }
}

void task_queues_signal(const struct task_queues *task_queues)
{
    eventfd_write(task_queues->bell, 1);
}

void task_queues_post(struct task_queues *task_queues, enum queue queue, struct control_task *control_task)
{
    control_task->holders++;
    pthread_mutex_lock(&task_queues->mutex);
    list_append(&task_queues->queues[queue], &control_task->link);
    task_queues->own_requests = task_queues->queues[QUEUE_OWN_REQUESTS].count;
    pthread_mutex_unlock(&task_queues->mutex);
    if (queue == QUEUE_CONTROL_TASKS)
        task_queues_signal(task_queues);
}

struct control_task *task_queues_take(struct task_queues *task_queues, enum queue queue)
{
    if (queue == QUEUE_OWN_REQUESTS && task_queues->own_requests == 0)
        return NULL; /* workers ask often */
    pthread_mutex_lock(&task_queues->mutex);
    struct link *link = list_pop(&task_queues->queues[queue]);
    task_queues->own_requests = task_queues->queues[QUEUE_OWN_REQUESTS].count;
    pthread_mutex_unlock(&task_queues->mutex);
    return link ? CONTAINER_OF(link, struct control_task, link) : NULL;
}
