/*
 * The worker threads. Each has its own loop; the first also accepts connections and deals them out in turn.
 *
 * Workers read shared state with no lock. It changes only between crew_hold() and crew_release(), while every
 * worker stands still between two turns of its loop.
 */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/ip.h"
#include "keygate/net/loop.h"

struct census {
    size_t connections, streams;
};

/* What a worker does. All but `start` and `count` run on the worker's thread. */
struct crew_job {
    void *(*start)(struct loop *loop, size_t workers, void *shared); /* the `own` of the rest, or NULL */
    void (*accept)(void *own, int fd, const struct endpoint *peer, void *tag); /* its listener's tag */
    void (*tick)(void *own);                                                   /* four times a second */
    void (*nudge)(void *own);                                                  /* after crew_nudge() */
    size_t (*review)(void *own); /* after a change: cuts what it forbids, and says how many streams */
    void (*count)(void *own, struct census *census);
    void (*stop)(void *own);
};

struct crew;

/* Binds each address, filling in ports that were 0, and starts `workers` threads, or one a core for 0. */
MUST_USE struct crew *crew_start(struct endpoint *addresses, size_t address_count, size_t workers,
                                 const struct crew_job *job, void *shared, struct error *error);
/* Ends whatever is still open, and frees the crew. */
void crew_stop(struct crew *crew);

/* The rest take a NULL crew, for when no server runs. */

/* Keeps every other thread from holding the crew, so that one which is no worker can read the state. */
void crew_lock(struct crew *crew);
void crew_unlock(struct crew *crew);
/* One thread holds it at a time. Only the control thread may change the state, but for its stopgaps. */
void crew_hold(struct crew *crew);
/* Returns once every worker has reviewed its traffic, with the number of streams cut. */
size_t crew_release(struct crew *crew);
/* Tells the workers that something they wait for may be done. It does not wait for them. */
void crew_nudge(struct crew *crew);
/* These three only while held. The first takes over `fd`. The listeners of crew_start() have no tag. */
MUST_USE bool crew_add_listener(struct crew *crew, int fd, void *tag);
void crew_remove_listeners(struct crew *crew, const void *tag);
void crew_stop_listening(struct crew *crew);
struct census crew_census(struct crew *crew);
size_t crew_size(const struct crew *crew);
/* What `start` gave for that worker, which is running: only its atomic parts may be read. */
const void *crew_own(const struct crew *crew, size_t worker);
