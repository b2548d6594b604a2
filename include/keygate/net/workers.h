/*
 * The worker threads. Each has its own loop; the first also accepts connections and deals them out in turn.
 *
 * Workers read shared state with no lock. It changes only between workers_suspend() and workers_resume(),
 * while every worker stands still between two turns of its loop.
 */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/ip.h"
#include "keygate/net/loop.h"

struct census {
    size_t connections, streams;
};

/* A connection that another thread has begun, and then called stream_leave() on. */
struct passed_stream {
    struct stream *stream;
    struct endpoint peer;
    void *tag;
    uint64_t serial; /* goes with the tag */
};

/* What a worker does. All but `start` and `count` run on the worker's thread. */
struct worker_callbacks {
    void *(*start)(struct loop *loop, size_t count, void *shared); /* the `own` of the rest, or NULL */
    void (*accept)(void *own, int fd, const struct endpoint *peer, void *tag); /* its listener's tag */
    void (*adopt)(void *own, const struct passed_stream *passed);              /* after workers_pass() */
    void (*tick)(void *own);                                                   /* four times a second */
    void (*wake)(void *own);                                                   /* after workers_wake() */
    size_t (*review)(void *own); /* after a change: cuts what it forbids, and says how many streams */
    void (*count)(void *own, struct census *census);
    void (*stop)(void *own);
};

struct workers;

/* Binds an address for a later workers_start(), so that a failure shows early. */
MUST_USE bool workers_reserve(const struct endpoint *address, struct error *error);
/* Binds each address, filling in ports that were 0, and starts `count` threads, or one a core for 0. */
MUST_USE struct workers *workers_start(struct endpoint *addresses, size_t address_count, size_t count,
                                       const struct worker_callbacks *callbacks, void *shared,
                                       struct error *error);
/* Starts accepting on those addresses. Until then, connections queue. */
void workers_open(struct workers *workers);
/* Ends whatever is still open, and frees the workers. */
void workers_stop(struct workers *workers);

/* In the functions below, `workers` may be NULL, as it is when no server runs. */

/*
 * Keeps every other thread from suspending the workers, and so from changing the state. A thread that is no
 * worker can then read it. Calls must not nest.
 */
void workers_lock(struct workers *workers);
void workers_unlock(struct workers *workers);
/*
 * Returns once every worker stands still. It includes workers_lock(), so calls must not nest, and no worker
 * may make one. Only the control thread may then change the state, but for the admin thread's stopgaps.
 */
void workers_suspend(struct workers *workers);
/* Lets the workers go on. Returns once each has reviewed its traffic, with the number of streams cut. */
size_t workers_resume(struct workers *workers);
/* Whether the caller may change what workers read: it has suspended them, or none is running. */
bool workers_are_suspended(void);
/* Tells the workers that something they wait for may be done. It does not wait for them. */
void workers_wake(struct workers *workers);
/* Accepts connections on `fd`, which it takes over, and gives them `tag`. The workers must be suspended. */
MUST_USE bool workers_add_listener(struct workers *workers, int fd, void *tag);
/* Gives a connection to the next worker in turn. Any thread may. False if that worker has too many waiting.
 */
MUST_USE bool workers_pass(struct workers *workers, const struct passed_stream *passed);
/* Closes the listeners with this tag; those of workers_start() have NULL. The workers must be suspended. */
void workers_remove_listeners(struct workers *workers, const void *tag);
/*
 * Closes the listeners of workers_start(), and resets what arrives on the others: their owners have copies,
 * so to close those would leave clients waiting. The workers must be suspended.
 */
void workers_refuse_connections(struct workers *workers);
/* Closes every listener. The workers must be suspended. */
void workers_stop_listening(struct workers *workers);
/* Counts the open connections and streams. It suspends the workers to do so. */
struct census workers_census(struct workers *workers);
size_t workers_count(const struct workers *workers);
/* What `start` returned for one worker. That worker is running, so only atomic parts may be read. */
const void *workers_own(const struct workers *workers, size_t worker);
