#include "crew_internal.h"

#include "keygate/net/socket.h"
#include "keygate/os/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

bool worker_hand(struct worker *worker, const struct handover *handover)
{
    return write(worker->inbox[1], handover, sizeof *handover) == sizeof *handover;
}

static void on_inbox(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct worker *worker = context;
    struct handover handovers[ACCEPTS_PER_TURN];
    ssize_t got = read(fd, handovers, sizeof handovers);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *handovers; i++) {
        if (handovers[i].fd >= 0)
            worker->crew->job->accept(worker->own, handovers[i].fd, &handovers[i].peer, handovers[i].tag);
        else
            worker->crew->job->nudge(worker->own);
    }
}

static void on_tick(struct timer *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, tick);
    timer_set(timer, TICK_MS);
    if (worker == worker->crew->workers && worker->crew->is_deaf)
        crew_watch_listeners(worker->crew, true);
    worker->crew->job->tick(worker->own);
}

/* False if the crew is stopping. */
static bool park(struct worker *worker)
{
    struct crew *crew = worker->crew;
    pthread_mutex_lock(&crew->mutex);
    crew->parked++;
    pthread_cond_broadcast(&crew->changed);
    for (uint64_t releases = crew->releases; crew->releases == releases;)
        pthread_cond_wait(&crew->changed, &crew->mutex);
    bool stopping = crew->stopping;
    pthread_mutex_unlock(&crew->mutex);

    size_t cut = crew->job->review(worker->own);
    loop_settle_urgent(&worker->loop);

    pthread_mutex_lock(&crew->mutex);
    crew->cut += cut;
    crew->reviewed++;
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->mutex);
    loop_settle(&worker->loop);
    return !stopping;
}

static void *work(void *context)
{
    struct worker *worker = context;
    timer_set(&worker->tick, TICK_MS);
    while (!atomic_load(&worker->crew->held) || park(worker))
        loop_turn(&worker->loop);
    worker->crew->job->stop(worker->own);
    worker->own = NULL;
    return NULL;
}

static void wait_for_all(struct crew *crew, const size_t *arrived)
{
    size_t started = 0;
    for (size_t i = 0; i < crew->count; i++)
        started += crew->workers[i].started;
    pthread_mutex_lock(&crew->mutex);
    while (*arrived < started)
        pthread_cond_wait(&crew->changed, &crew->mutex);
    pthread_mutex_unlock(&crew->mutex);
}

void crew_nudge(struct crew *crew)
{
    for (size_t i = 0; i < crew_size(crew); i++)
        worker_hand(&crew->workers[i], &(struct handover){ .fd = -1 }); /* a full inbox wakes it too */
}

void crew_lock(struct crew *crew)
{
    if (crew)
        pthread_mutex_lock(&crew->exclusion);
}

void crew_unlock(struct crew *crew)
{
    if (crew)
        pthread_mutex_unlock(&crew->exclusion);
}

void crew_hold(struct crew *crew)
{
    if (!crew)
        return;
    crew_lock(crew);
    atomic_store(&crew->held, true);
    crew_nudge(crew);
    wait_for_all(crew, &crew->parked);
}

size_t crew_release(struct crew *crew)
{
    if (!crew)
        return 0;
    pthread_mutex_lock(&crew->mutex);
    atomic_store(&crew->held, false);
    crew->parked = crew->reviewed = crew->cut = 0;
    crew->releases++;
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->mutex);
    wait_for_all(crew, &crew->reviewed);
    size_t cut = crew->cut;
    crew_unlock(crew);
    return cut;
}

struct census crew_census(struct crew *crew)
{
    struct census census = { 0 };
    crew_hold(crew);
    for (size_t i = 0; i < crew_size(crew); i++)
        crew->job->count(crew->workers[i].own, &census);
    crew_release(crew);
    return census;
}

size_t crew_size(const struct crew *crew)
{
    return crew ? crew->count : 0;
}

const void *crew_own(const struct crew *crew, size_t worker)
{
    return crew->workers[worker].own;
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
            (worker->own = worker->crew->job->start(&worker->loop, worker->crew->count, shared))) ||
           FAIL(error, "cannot set up a worker: out of memory");
}

static bool add_listener(struct crew *crew, struct endpoint *address, struct error *error)
{
    int fd = socket_listen(address);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot listen on %s ('listen' under [proxy])",
                          endpoint_format(address).text);
    return crew_add_listener(crew, fd, NULL) || FAIL(error, "out of memory");
}

static bool start_thread(struct worker *worker, struct error *error)
{
    worker->started = thread_start(&worker->thread, work, worker);
    return worker->started || FAIL_ERRNO(error, "cannot start a worker");
}

static size_t count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

struct crew *crew_start(struct endpoint *addresses, size_t address_count, size_t workers,
                        const struct crew_job *job, void *shared, struct error *error)
{
    workers = workers ? workers : count_cores();
    struct crew *crew = calloc(1, sizeof *crew + workers * sizeof(struct worker));
    if (!crew) {
        error_format(error, "out of memory");
        return NULL;
    }
    crew->job = job;
    crew->count = workers;
    pthread_mutex_init(&crew->exclusion, NULL);
    pthread_mutex_init(&crew->mutex, NULL);
    pthread_cond_init(&crew->changed, NULL);
    for (size_t i = 0; i < workers; i++)
        crew->workers[i] = (struct worker){ .crew = crew, .inbox = { -1, -1 } };

    bool ok = true;
    for (size_t i = 0; ok && i < workers; i++)
        ok = prepare_worker(&crew->workers[i], shared, error);
    for (size_t i = 0; ok && i < address_count; i++)
        ok = add_listener(crew, &addresses[i], error);
    for (size_t i = 0; ok && i < workers; i++)
        ok = start_thread(&crew->workers[i], error);
    if (ok)
        return crew;
    crew_stop(crew);
    return NULL;
}

static void dismantle(struct worker *worker)
{
    if (worker->started)
        pthread_join(worker->thread, NULL);
    if (worker->own)
        worker->crew->job->stop(worker->own);
    if (worker->inbox_event)
        event_free(worker->inbox_event);
    timer_destroy(&worker->tick);
    for (size_t i = 0; i < 2 && worker->inbox[i] >= 0; i++)
        close(worker->inbox[i]);
    loop_destroy(&worker->loop);
}

void crew_stop(struct crew *crew)
{
    if (!crew)
        return;
    crew_hold(crew);
    crew_stop_listening(crew);
    crew->stopping = true;
    crew_release(crew);
    for (size_t i = 0; i < crew->count; i++)
        dismantle(&crew->workers[i]);
    pthread_cond_destroy(&crew->changed);
    pthread_mutex_destroy(&crew->mutex);
    pthread_mutex_destroy(&crew->exclusion);
    free(crew);
}
