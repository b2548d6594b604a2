#include "workers_internal.h"

#include "keygate/base/invariant.h"
#include "keygate/net/socket.h"
#include "keygate/os/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* These exist for INVARIANT(). */
static atomic_uint threads_running;      /* workers that have been started and not yet joined */
static _Thread_local bool is_worker;     /* this thread is one */
static _Thread_local bool has_locked;    /* it is between workers_lock() and workers_unlock() */
static _Thread_local bool has_suspended; /* it is between workers_suspend() and workers_resume() */

bool worker_hand(struct worker *worker, const struct handover *handover)
{
    return write(worker->inbox[1], handover, sizeof *handover) == sizeof *handover;
}

/* False if it was empty. */
static bool read_inbox(struct worker *worker)
{
    const struct worker_callbacks *callbacks = worker->workers->callbacks;
    struct handover handovers[ACCEPTS_PER_TURN];
    ssize_t got = read(worker->inbox[0], handovers, sizeof handovers);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *handovers; i++) {
        const struct passed_stream *passed = &handovers[i].passed;
        if (handovers[i].fd >= 0)
            callbacks->accept(worker->own, handovers[i].fd, &passed->peer, passed->tag);
        else if (passed->stream)
            callbacks->adopt(worker->own, passed);
        else if (!worker->is_stopping)
            callbacks->wake(worker->own);
    }
    return got > 0;
}

static void on_inbox(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    read_inbox(context);
}

static void on_tick(struct timer *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, tick);
    timer_set(timer, TICK_MS);
    if (worker == worker->workers->each && worker->workers->is_deaf)
        workers_watch_listeners(worker->workers, true);
    worker->workers->callbacks->tick(worker->own);
    recycle_into(&worker->recycler); /* which frees what it has kept */
}

/* Waits out a suspension, and then reviews the traffic. False if the workers are stopping. */
static bool park(struct worker *worker)
{
    struct workers *workers = worker->workers;
    pthread_mutex_lock(&workers->mutex);
    workers->parked++;
    pthread_cond_broadcast(&workers->changed);
    for (uint64_t releases = workers->releases; workers->releases == releases;)
        pthread_cond_wait(&workers->changed, &workers->mutex);
    bool stopping = workers->stopping;
    pthread_mutex_unlock(&workers->mutex);

    size_t cut = workers->callbacks->review(worker->own);
    loop_settle_urgent(&worker->loop);

    pthread_mutex_lock(&workers->mutex);
    workers->cut += cut;
    workers->reviewed++;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->mutex);
    loop_settle(&worker->loop);
    return !stopping;
}

static void *work(void *context)
{
    struct worker *worker = context;
    is_worker = true;
    recycle_into(&worker->recycler);
    timer_set(&worker->tick, TICK_MS);
    while (!atomic_load(&worker->workers->must_park) || park(worker))
        loop_turn(&worker->loop);
    worker->is_stopping = true;
    while (read_inbox(worker)) /* so that the streams in it are freed */
        continue;
    worker->workers->callbacks->stop(worker->own);
    worker->own = NULL;
    recycle_into(NULL);
    return NULL;
}

static void wait_for_all(struct workers *workers, const size_t *arrived)
{
    size_t started = 0;
    for (size_t i = 0; i < workers->count; i++)
        started += workers->each[i].started;
    pthread_mutex_lock(&workers->mutex);
    while (*arrived < started)
        pthread_cond_wait(&workers->changed, &workers->mutex);
    pthread_mutex_unlock(&workers->mutex);
}

void workers_wake(struct workers *workers)
{
    for (size_t i = 0; i < workers_count(workers); i++)
        worker_hand(&workers->each[i], &(struct handover){ .fd = -1 }); /* a full inbox wakes it too */
}

void workers_lock(struct workers *workers)
{
    INVARIANT(!is_worker); /* it would wait for itself */
    INVARIANT(!has_locked);
    has_locked = true;
    if (workers)
        pthread_mutex_lock(&workers->exclusion);
}

void workers_unlock(struct workers *workers)
{
    INVARIANT(has_locked && !has_suspended);
    has_locked = false;
    if (workers)
        pthread_mutex_unlock(&workers->exclusion);
}

void workers_suspend(struct workers *workers)
{
    INVARIANT(!has_suspended);
    workers_lock(workers);
    has_suspended = true;
    if (!workers)
        return;
    atomic_store(&workers->must_park, true);
    workers_wake(workers);
    wait_for_all(workers, &workers->parked);
}

/* Returns the number of streams that they cut in their review. */
static size_t unpark_all(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    atomic_store(&workers->must_park, false);
    workers->parked = workers->reviewed = workers->cut = 0;
    workers->releases++;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->mutex);
    wait_for_all(workers, &workers->reviewed);
    return workers->cut;
}

size_t workers_resume(struct workers *workers)
{
    INVARIANT(has_suspended);
    has_suspended = false;
    size_t cut = workers ? unpark_all(workers) : 0;
    workers_unlock(workers);
    return cut;
}

bool workers_are_suspended(void)
{
    return has_suspended || threads_running == 0;
}

struct census workers_census(struct workers *workers)
{
    struct census census = { 0 };
    workers_suspend(workers);
    for (size_t i = 0; i < workers_count(workers); i++)
        workers->callbacks->count(workers->each[i].own, &census);
    workers_resume(workers);
    return census;
}

size_t workers_count(const struct workers *workers)
{
    return workers ? workers->count : 0;
}

const void *workers_own(const struct workers *workers, size_t worker)
{
    return workers->each[worker].own;
}

static bool prepare_worker(struct worker *worker, void *shared, struct error *error)
{
    if (!loop_init(&worker->loop) || !timer_init(&worker->tick, &worker->loop, on_tick) ||
        pipe2(worker->inbox, O_NONBLOCK | O_CLOEXEC) != 0)
        return FAIL_ERRNO(error, "cannot set up a worker");
    struct event_base *base = worker->loop.base;
    return ((worker->inbox_event =
                 event_new(base, worker->inbox[0], EV_READ | EV_PERSIST, on_inbox, worker)) &&
            event_add(worker->inbox_event, NULL) == 0 &&
            (worker->own =
                 worker->workers->callbacks->start(&worker->loop, worker->workers->count, shared))) ||
           FAIL(error, "cannot set up a worker: out of memory");
}

static bool cannot_listen(const struct endpoint *address, struct error *error)
{
    return FAIL_ERRNO(error, "cannot listen on %s ('listen' under [proxy])", endpoint_format(address).text);
}

bool workers_reserve(const struct endpoint *address, struct error *error)
{
    return socket_reserve("proxy", *address) || cannot_listen(address, error);
}

static bool add_listener(struct workers *workers, struct endpoint *address, struct error *error)
{
    int fd = socket_listen_lasting("proxy", address);
    if (fd < 0)
        return cannot_listen(address, error);
    return workers_add_listener(workers, fd, NULL) || FAIL(error, "out of memory");
}

static bool start_thread(struct worker *worker, struct error *error)
{
    worker->started = thread_start(&worker->thread, work, worker);
    threads_running += worker->started;
    return worker->started || FAIL_ERRNO(error, "cannot start a worker");
}

static size_t count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

struct workers *workers_start(struct endpoint *addresses, size_t address_count, size_t count,
                              const struct worker_callbacks *callbacks, void *shared, struct error *error)
{
    count = count ? count : count_cores();
    struct workers *workers = calloc(1, sizeof *workers + count * sizeof(struct worker));
    if (!workers) {
        error_format(error, "out of memory");
        return NULL;
    }
    workers->callbacks = callbacks;
    workers->count = count;
    pthread_mutex_init(&workers->exclusion, NULL);
    pthread_mutex_init(&workers->mutex, NULL);
    pthread_cond_init(&workers->changed, NULL);
    for (size_t i = 0; i < count; i++)
        workers->each[i] = (struct worker){ .workers = workers, .inbox = { -1, -1 } };

    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = prepare_worker(&workers->each[i], shared, error);
    for (size_t i = 0; ok && i < address_count; i++)
        ok = add_listener(workers, &addresses[i], error);
    for (size_t i = 0; ok && i < count; i++)
        ok = start_thread(&workers->each[i], error);
    if (ok)
        return workers;
    workers_stop(workers);
    return NULL;
}

static void dismantle(struct worker *worker)
{
    if (worker->started)
        pthread_join(worker->thread, NULL);
    threads_running -= worker->started;
    if (worker->own)
        worker->workers->callbacks->stop(worker->own);
    if (worker->inbox_event)
        event_free(worker->inbox_event);
    timer_destroy(&worker->tick);
    for (size_t i = 0; i < 2 && worker->inbox[i] >= 0; i++)
        close(worker->inbox[i]);
    loop_destroy(&worker->loop);
}

void workers_stop(struct workers *workers)
{
    if (!workers)
        return;
    workers_suspend(workers);
    workers_stop_listening(workers);
    workers->stopping = true;
    workers_resume(workers);
    for (size_t i = 0; i < workers->count; i++)
        dismantle(&workers->each[i]);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->mutex);
    pthread_mutex_destroy(&workers->exclusion);
    free(workers);
}
