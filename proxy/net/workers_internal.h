/* What the threads and the listeners share. */
#pragma once

#include "keygate/base/recycle.h"
#include "keygate/net/timer.h"
#include "keygate/net/workers.h"

#include <pthread.h>
#include <stdatomic.h>

enum { TICK_MS = 250, ACCEPTS_PER_TURN = 32 };

/* What a worker reads from its pipe: a new connection, a stream, or with neither a call to wake. */
struct handover {
    int fd; /* or -1 */
    struct passed_stream passed;
};

struct worker {
    struct workers *workers;
    struct loop loop;
    struct recycler recycler;
    void *own;
    pthread_t thread;
    bool started, is_stopping;
    int inbox[2];
    struct event *inbox_event;
    struct timer tick;
};

struct workers {
    const struct worker_callbacks *callbacks;
    struct list listeners;
    bool is_deaf; /* the listeners are not watched, for want of descriptors */
    bool is_open; /* until it is, connections to the listeners of workers_start() queue */
    bool is_refusing;
    atomic_size_t next_worker;

    pthread_mutex_t exclusion; /* for workers_lock(), which workers_suspend() calls too */
    atomic_bool must_park;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t parked, reviewed, cut;
    uint64_t releases;
    bool stopping;

    size_t count;
    struct worker each[];
};

bool worker_hand(struct worker *worker, const struct handover *handover);
void workers_watch_listeners(struct workers *workers, bool watch);
