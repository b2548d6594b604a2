/*
 * Work that is too long for a turn of the loop, and cannot be cut into pieces. Each job runs on a thread of
 * its own, at a lower priority than the loop. A share has one running at a time, and the rest wait in order.
 * Their time is charged to the share.
 */
#pragma once

#include "keygate/net/share.h"

#include <pthread.h>
#include <stdatomic.h>

struct job {
    /* The caller sets these. `work` may touch only what the job owns. `done` is called from the loop. */
    struct share *share;
    void (*work)(struct job *job);
    void (*done)(struct job *job);

    bool is_whole; /* for `done`: the work has run, and every allocation in it succeeded */

    struct link link;
    struct jobs *jobs;
    pthread_t thread;
    bool has_thread;
    int64_t nanoseconds; /* of the processor's time */
    atomic_bool has_ended;
};

/* NULL on failure. */
MUST_USE struct jobs *jobs_new(struct loop *loop);
/* Waits for every job, and calls its `done`. */
void jobs_wait(struct jobs *jobs);
/* Calls jobs_wait(), and then frees. `jobs` may be NULL. */
void jobs_free(struct jobs *jobs);

struct loop *jobs_loop(const struct jobs *jobs);

/* Starts a job, or queues it. It must stay allocated until its `done` is called, or it is withdrawn. */
void jobs_add(struct jobs *jobs, struct job *job);
/* Takes a job out of the queue. False if it has started, and `done` will still be called. */
MUST_USE bool job_withdraw(struct job *job);
