#include "keygate/net/job.h"

#include "share_internal.h"

#include "keygate/base/shortage.h"
#include "keygate/os/spawn.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    RUNNING_MAX = 4, /* which bounds the memory that they work in */
    NICENESS = 5,    /* a busy loop keeps three quarters of a processor that it shares with a job */
};

struct jobs {
    struct loop *loop;
    int bell;
    struct event *event;
    struct list waiting, running;
};

static void announce_end(struct job *job)
{
    job->has_ended = true;
    eventfd_write(job->jobs->bell, 1);
}

static void *run(void *context)
{
    struct job *job = context;
    struct timespec spent;
    setpriority(PRIO_PROCESS, 0,
                getpriority(PRIO_PROCESS, 0) + NICENESS); /* on Linux, of this thread alone */
    job->is_whole = HAD_MEMORY_FOR(job->work(job));
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    job->nanoseconds = spent.tv_sec * 1000000000LL + spent.tv_nsec;
    announce_end(job);
    return NULL;
}

static bool has_one_running(const struct jobs *jobs, const struct share *share)
{
    LIST_EACH(link, &jobs->running) {
        if (CONTAINER_OF(link, struct job, link)->share == share)
            return true;
    }
    return false;
}

static void start_if_free(struct jobs *jobs, struct job *job)
{
    if (jobs->running.count == RUNNING_MAX || has_one_running(jobs, job->share))
        return;
    list_append(&jobs->running, &job->link);
    job->has_thread = thread_start(&job->thread, run, job);
    if (!job->has_thread)
        announce_end(job);
}

/*
 * Ends a job. Its share's other jobs go to the back of the queue, so that a share with many cannot keep the
 * others waiting.
 */
static void finish(struct jobs *jobs, struct job *job)
{
    struct list own = { 0 };
    if (job->has_thread)
        pthread_join(job->thread, NULL);
    list_remove(&job->link);
    LIST_EACH(link, &jobs->waiting) {
        if (CONTAINER_OF(link, struct job, link)->share == job->share)
            list_append(&own, link);
    }
    list_append_all(&jobs->waiting, &own);
    LIST_EACH(link, &jobs->waiting)
        start_if_free(jobs, CONTAINER_OF(link, struct job, link));
    share_enter(jobs->loop, job->share);
    share_add_debt(jobs->loop, job->share, job->nanoseconds);
    job->done(job);
}

static void on_bell(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct jobs *jobs = context;
    eventfd_read(fd, &(eventfd_t){ 0 });
    LIST_EACH(link, &jobs->running) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        if (job->has_ended)
            finish(jobs, job);
    }
}

struct jobs *jobs_new(struct loop *loop)
{
    struct jobs *jobs = malloc(sizeof *jobs);
    if (!jobs)
        return NULL;
    *jobs = (struct jobs){ .loop = loop, .bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
    if (jobs->bell >= 0)
        jobs->event = event_new(loop->base, jobs->bell, EV_READ | EV_PERSIST, on_bell, jobs);
    if (jobs->event && event_add(jobs->event, NULL) == 0)
        return jobs;
    jobs_free(jobs);
    return NULL;
}

void jobs_wait(struct jobs *jobs)
{
    while (jobs->running.first)
        finish(jobs, CONTAINER_OF(jobs->running.first, struct job, link));
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    jobs_wait(jobs);
    if (jobs->event)
        event_free(jobs->event);
    if (jobs->bell >= 0)
        close(jobs->bell);
    free(jobs);
}

struct loop *jobs_loop(const struct jobs *jobs)
{
    return jobs->loop;
}

void jobs_add(struct jobs *jobs, struct job *job)
{
    job->jobs = jobs;
    list_append(&jobs->waiting, &job->link);
    start_if_free(jobs, job);
}

bool job_withdraw(struct job *job)
{
    if (job->link.list != &job->jobs->waiting)
        return false;
    list_remove(&job->link);
    return true;
}
