#include "plan.h"

#include "body_job.h"

#include "keygate/keys/capture.h"
#include "keygate/os/clock.h"

enum { SNIFF_LEN = 1024 }; /* of a body, to tell what it is */

struct planning_job {
    struct body_job job;
    struct swap_input input;
    struct verdict verdict;
    struct identity identity;
    struct list captured;
    struct swap swap;
    struct refusal refusal;
};

bool plan_needs_body(const struct exchange *exchange)
{
    if (exchange->request->length == 0)
        return false;
    return credentials_need_body(exchange_credentials(exchange), exchange->request,
                                 slice_head(buffer_slice(&exchange->body.held), SNIFF_LEN));
}

static struct refusal make_plan(struct exchange *exchange, struct slice body, struct swap *swap)
{
    struct swap_input input = swap_input_for(exchange->gateway->state, exchange->sandbox, exchange->request,
                                             body, &exchange->verdict);
    struct refusal refusal;
    return HAD_MEMORY_FOR(refusal = swap_plan(&input, swap)) ? refusal : OUT_OF_MEMORY;
}

static struct slice unsent_body(const struct exchange *exchange)
{
    return exchange->sending.is_head_sent ? SLICE("") : buffer_slice(&exchange->body.held);
}

void plan_drop(struct exchange *exchange)
{
    swap_free(&exchange->plan.swap);
    exchange->plan.is_made = false;
}

/* Gives `next` if the request may use the keys that were planned, and otherwise refuses it. */
static enum step adopt_plan(struct exchange *exchange, struct refusal refusal, enum step next)
{
    exchange->plan.is_made = true;
    if (refusal.code)
        plan_drop(exchange);
    else
        refusal = judge_credentials(exchange, clock_wall(), NULL);
    return refusal.code ? exchange_refuse(exchange, refusal) : next;
}

static void work(struct body_job *job)
{
    struct planning_job *planning = CONTAINER_OF(job, struct planning_job, job);
    planning->refusal = swap_plan(&planning->input, &planning->swap);
}

static enum step sequel(struct exchange *exchange, struct body_job *job)
{
    struct planning_job *planning = CONTAINER_OF(job, struct planning_job, job);
    if (job->policy != exchange->gateway->state->policy)
        return STEP_DECIDE;
    exchange->plan.swap = planning->swap;
    planning->swap = (struct swap){ 0 };
    return adopt_plan(exchange, planning->refusal, STEP_DECIDE);
}

static void planning_free(struct body_job *job)
{
    struct planning_job *planning = CONTAINER_OF(job, struct planning_job, job);
    swap_free(&planning->swap);
    explicit_bzero(&planning->identity, sizeof planning->identity);
}

static void copy_placeholders(const struct list *captured, struct planning_job *planning)
{
    LIST_EACH(link, captured) {
        struct captured *copy = arena_alloc(&planning->job.arena, sizeof *copy);
        if (!copy)
            return;
        *copy = *CONTAINER_OF(link, struct captured, link);
        copy->link = (struct link){ 0 };
        copy->token = NULL;
        list_append(&planning->captured, &copy->link);
    }
}

static enum step plan_in_job(struct exchange *exchange)
{
    static const struct body_job_kind kind = { sizeof(struct planning_job), work, sequel, planning_free };
    struct planning_job *planning = body_job_new(exchange, &kind);
    if (!planning)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    planning->verdict = exchange->verdict;
    planning->identity = exchange->sandbox->identity;
    copy_placeholders(&exchange->sandbox->captured, planning);
    planning->input = swap_input_for(exchange->gateway->state, exchange->sandbox, exchange->request,
                                     buffer_slice(&exchange->body.held), &planning->verdict);
    planning->input.identity = &planning->identity;
    planning->input.captured = &planning->captured;
    return body_job_start(&planning->job);
}

static bool is_costly_to_plan(const struct exchange *exchange)
{
    return body_is_costly(exchange) && plan_needs_body(exchange);
}

enum step step_plan(struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    if (!decide_may_send(exchange)) {
        plan_drop(exchange);
        return STEP_SCAN;
    }
    /* Which keys it may carry is not known until the address has chosen the rule. */
    bool is_too_early = verdict->awaits_address && decision_forwards(verdict->decision);
    if (exchange->plan.is_made || is_too_early)
        return STEP_SCAN;

    exchange->plan.swap.refused[0] = '\0';
    if (is_costly_to_plan(exchange))
        return plan_in_job(exchange);
    return adopt_plan(exchange, make_plan(exchange, unsent_body(exchange), &exchange->plan.swap), STEP_SCAN);
}

void plan_note_placeholders(struct exchange *exchange)
{
    exchange->plan.swap.refused[0] = '\0';
    struct slice body = body_is_costly(exchange) ? SLICE("") : unsent_body(exchange);
    IGNORE_RESULT(make_plan(exchange, body, &exchange->plan.swap));
    plan_drop(exchange);
}

static bool use_same_credentials(const struct swap *a, const struct swap *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        if (strcmp(a->credentials[i], b->credentials[i]) != 0 || a->captured[i] != b->captured[i])
            return false;
    }
    return a->count == b->count;
}

/* Its log line may name the old plan's credentials already, so a request that would use others starts over.
 */
struct refusal plan_again(struct exchange *exchange)
{
    exchange->plan.is_stale = exchange->sending.is_head_sent;
    /* A review cannot wait for a job. What waits for a person is planned afresh once they approve. */
    if (!exchange->sending.is_head_sent && is_costly_to_plan(exchange))
        return exchange->approval.sought ? NO_REFUSAL : POLICY_CHANGED;
    struct swap fresh = { 0 };
    struct refusal refusal = make_plan(exchange, unsent_body(exchange), &fresh);
    if (!refusal.code && !exchange->sending.is_head_sent) {
        if (!use_same_credentials(&fresh, &exchange->plan.swap) ||
            (!exchange->body.is_received && plan_needs_body(exchange)))
            refusal = POLICY_CHANGED;
        struct swap old = exchange->plan.swap;
        exchange->plan.swap = fresh;
        fresh = old;
    }
    swap_free(&fresh);
    return refusal;
}
