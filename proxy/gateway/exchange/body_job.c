#include "body_job.h"

#include <stdlib.h>

static void work(struct job *started)
{
    struct body_job *job = CONTAINER_OF(started, struct body_job, job);
    job->kind->work(job);
    inspection_rest(&job->inspection);
}

static void body_job_free(struct body_job *job)
{
    if (job->kind->free)
        job->kind->free(job);
    arena_free(&job->arena);
    policy_free(job->policy);
    free(job);
}

static void give_body_back(struct body_job *job)
{
    job->exchange->job = NULL;
    body_take_back(job->exchange, &job->body, &job->inspection);
}

static void done(struct job *ended)
{
    struct body_job *job = CONTAINER_OF(ended, struct body_job, job);
    struct exchange *exchange = job->exchange;
    if (job->is_abandoned) {
        exchange->job = NULL;
        inspection_free(&job->inspection);
        buffer_free(&job->body);
        body_job_free(job);
        exchange_release_if_done(exchange);
        return;
    }
    give_body_back(job);
    enum step next =
        ended->is_whole ? job->kind->sequel(exchange, job) : exchange_refuse(exchange, OUT_OF_MEMORY);
    body_job_free(job);
    exchange_go(exchange, next);
}

void *body_job_new(struct exchange *exchange, const struct body_job_kind *kind)
{
    struct body_job *job = calloc(1, kind->size);
    if (!job)
        return NULL;
    *job = (struct body_job){
        .job = { .share = exchange_share(exchange), .work = work, .done = done },
        .kind = kind,
        .exchange = exchange,
        .policy = policy_hold(exchange->gateway->state->policy),
        .request = exchange->request,
    };
    return job;
}

enum step body_job_start(struct body_job *job)
{
    struct exchange *exchange = job->exchange;
    INVARIANT(!exchange->job);
    if (job->is_incomplete || job->arena.failed) {
        body_job_free(job);
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    }
    body_lend(exchange, &job->body, &job->inspection);
    exchange->job = job;
    jobs_add(exchange->gateway->jobs, &job->job);
    return STEP_WAIT;
}

void body_job_abandon(struct exchange *exchange)
{
    struct body_job *job = exchange->job;
    if (!job)
        return;
    job->is_abandoned = true;
    if (job_withdraw(&job->job)) {
        give_body_back(job);
        body_job_free(job);
    }
}

size_t body_job_memory(const struct body_job *job)
{
    return job ? job->kind->size + job->body.size : 0;
}
