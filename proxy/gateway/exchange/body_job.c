#include "body_job.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/git.h"

#include <stdlib.h>

/* No policy takes more than a few milliseconds over this much. */
enum { QUICK_BODY_MAX = 64 * 1024 };

bool exchange_has_costly_body(const struct exchange *exchange)
{
    const struct request *request = exchange->request;
    if (exchange->held.len == 0)
        return false;
    /* Only a push is read before it is whole. */
    if (coding_of(request->fields, SLICE("content-encoding")) != CODING_IDENTITY)
        return exchange->request_received || git_type_is_push(request);
    return exchange->request_received && exchange->held.len > QUICK_BODY_MAX;
}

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
    inspection_free(&job->exchange->inspection);
    job->exchange->inspection = job->inspection;
    job->exchange->held = job->body;
}

static void done(struct job *ended)
{
    struct body_job *job = CONTAINER_OF(ended, struct body_job, job);
    struct exchange *exchange = job->exchange;
    if (job->is_abandoned) {
        exchange->job = NULL;
        inspection_free(&job->inspection);
        buffer_free(&job->body);
        if (exchange->step == STEP_CLOSED)
            loop_defer(exchange->gateway->loop, STAGE_FREE, &exchange->release);
    } else {
        give_body_back(job);
        if (ended->is_whole)
            job->kind->sequel(exchange, job);
        else
            exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
        exchange_fits(exchange);
    }
    body_job_free(job);
}

void *body_job_new(struct exchange *exchange, const struct body_job_kind *kind)
{
    struct body_job *job = calloc(1, kind->size);
    if (!job) {
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
        return NULL;
    }
    *job = (struct body_job){
        .job = { .share = exchange_share(exchange), .work = work, .done = done },
        .kind = kind,
        .exchange = exchange,
        .policy = policy_hold(exchange->gateway->state->policy),
        .request = exchange->request,
    };
    return job;
}

bool body_job_start(struct body_job *job)
{
    struct exchange *exchange = job->exchange;
    if (job->is_incomplete || job->arena.failed) {
        body_job_free(job);
        exchange_stop(exchange, OUT_OF_MEMORY, END_CUT);
        return false;
    }
    job->body = exchange->held;
    job->inspection = exchange->inspection;
    exchange->held = (struct buffer){ 0 };
    exchange->inspection = inspection_start(job->request, job->inspection.limit);
    exchange->job = job;
    jobs_add(exchange->gateway->jobs, &job->job);
    return true;
}

void exchange_abandon_job(struct exchange *exchange)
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
