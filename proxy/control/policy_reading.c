#include "keygate/control/policy_reading.h"

#include <malloc.h>
#include <stdlib.h>

struct reading_job {
    struct job job;
    struct file_path path;
    struct policy_reading reading;
    void (*done)(void *context, struct policy_reading *reading);
    void *context;
};

static void read_policy(struct job *job)
{
    struct reading_job *own = CONTAINER_OF(job, struct reading_job, job);
    own->reading.policy = policy_load(own->path.text, &own->reading.diagnostics);
}

static void free_policy(struct job *job)
{
    struct reading_job *own = CONTAINER_OF(job, struct reading_job, job);
    policy_free(own->reading.policy);
    own->reading.policy = NULL;
}

/* A policy is many small blocks, and the C library would keep their pages. */
static void free_and_give_back(struct job *job)
{
    free_policy(job);
    malloc_trim(0);
}

static void after_freeing(struct job *job)
{
    struct reading_job *own = CONTAINER_OF(job, struct reading_job, job);
    free_policy(job); /* if the job got no thread */
    diagnostics_free(&own->reading.diagnostics);
    free(own);
}

static void after_reading(struct job *job)
{
    struct reading_job *own = CONTAINER_OF(job, struct reading_job, job);
    struct jobs *jobs = job->jobs;
    own->done(own->context, job->is_whole ? &own->reading : NULL);
    *job = (struct job){ .work = free_and_give_back, .done = after_freeing };
    jobs_add(jobs, job);
}

void policy_reading_start(struct jobs *jobs, const struct home *home,
                          void (*done)(void *context, struct policy_reading *reading), void *context)
{
    struct reading_job *own = malloc(sizeof *own);
    if (!own) {
        done(context, NULL);
        return;
    }
    *own = (struct reading_job){ .job = { .work = read_policy, .done = after_reading },
                                 .path = home->policy,
                                 .done = done,
                                 .context = context };
    jobs_add(jobs, &own->job);
}
