/*
 * Work that crosses between a worker and the control thread, which alone may use the store. A worker posts a
 * control task, and is woken when it is done. The control thread posts an own request for a worker to send,
 * which comes back as a control task.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/policy/decide.h"

#include <pthread.h>

#define STOPPING REFUSE(OVERLOADED, "the server is stopping")

struct control;

enum control_task_state { CONTROL_TASK_OPEN, CONTROL_TASK_DONE, CONTROL_TASK_ABANDONED };

/* Each kind of control task has this as its first member. */
struct control_task {
    struct link link;
    /* On the control thread, which must then call control_task_finish(), at once or later. */
    void (*run)(struct control *control, struct control_task *control_task);
    _Atomic enum control_task_state state;
    atomic_int holders;

    struct sandbox *sandbox; /* to which it holds a reference; or NULL */
    struct request_id id;
    struct buffer text, packed_request; /* each kind says what for */
    struct refusal refusal;             /* its outcome */
    struct refusal left_because;        /* none if the client hung up */
};

/* Allocates `size` zeroed bytes that begin with a task, which the caller holds. NULL without memory. */
MUST_USE void *control_task_new(size_t size, void (*run)(struct control *, struct control_task *),
                                struct sandbox *sandbox);
/* Gives up one hold. The last frees the task. It may be NULL. */
void control_task_release(struct control_task *control_task);
/* Sets the outcome, and gives up the control thread's hold. False if the worker has stopped waiting. */
bool control_task_finish(struct control_task *control_task, struct refusal refusal);
/* Notes that the worker has stopped waiting, though it keeps its hold. False if the task is done already. */
bool control_task_abandon(struct control_task *control_task, struct refusal why);

/*
 * A request for a worker to send. The task's `packed_request` holds the request, and afterwards the body of
 * the answer.
 */
struct own_request {
    struct control_task control_task; /* its sandbox is `state.own`, unless it is an approved draft */
    char approver[ACTOR_SIZE];
    bool is_edited;
    /* The credential whose provider is called. Empty for a notification, whose URL is secret. */
    char credential[NAME_SIZE];
    bool is_public;     /* it has no credential, and yet its URL is no secret */
    struct slice roots; /* PEM of the only roots to trust for it; empty for the usual ones */

    bool may_have_arrived;
    int status; /* the origin's, or 0 */
    bool is_cut;
    char location[512];      /* the start of the answer's Location, or empty */
    struct endpoint address; /* that was dialled; port 0 if none was */
};

enum queue { QUEUE_CONTROL_TASKS, QUEUE_OWN_REQUESTS, QUEUE_RECORDINGS, QUEUE_COUNT };

struct task_queues {
    pthread_mutex_t mutex;
    struct list queues[QUEUE_COUNT];
    atomic_size_t own_requests;
    int bell; /* an eventfd that wakes the control thread */
};

void task_queues_init(struct task_queues *task_queues, int bell);
/* Drops the tasks that were never taken. No other thread may be running. */
void task_queues_clear(struct task_queues *task_queues);
/* Wakes the control thread. */
void task_queues_signal(const struct task_queues *task_queues);
/*
 * Adds a task and a hold on it, which passes to whoever takes it. For QUEUE_CONTROL_TASKS, it wakes the
 * control thread.
 */
void task_queues_post(struct task_queues *task_queues, enum queue queue, struct control_task *control_task);
/* Takes the oldest task of a queue, or gives NULL. The caller then holds it. */
struct control_task *task_queues_take(struct task_queues *task_queues, enum queue queue);
