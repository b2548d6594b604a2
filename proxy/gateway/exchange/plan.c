/* Planning an exchange's swap: where its placeholders stand, and whether it carries any other key. */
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

bool exchange_key_may_be_in_body(const struct exchange *exchange)
{
    return credentials_need_body(exchange->gateway->state->policy->credentials, exchange->request,
                                 slice_head(buffer_slice(&exchange->held), SNIFF_LEN));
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
    return exchange->sent ? SLICE("") : buffer_slice(&exchange->held);
}

void exchange_drop_plan(struct exchange *exchange)
{
    swap_free(&exchange->swap);
    exchange->is_planned = false;
}

/* False if the exchange has been refused. */
static bool adopt_plan(struct exchange *exchange, struct refusal refusal)
{
    exchange->is_planned = true;
    if (refusal.code)
        exchange_drop_plan(exchange);
    else
        refusal = exchange_check_credentials(exchange, clock_wall(), NULL);
    if (refusal.code)
        exchange_stop(exchange, refusal, END_CUT);
    return !refusal.code;
}

static void work(struct body_job *job)
{
    struct planning_job *planning = CONTAINER_OF(job, struct planning_job, job);
    planning->refusal = swap_plan(&planning->input, &planning->swap);
}

static void sequel(struct exchange *exchange, struct body_job *job)
{
    struct planning_job *planning = CONTAINER_OF(job, struct planning_job, job);
    if (job->policy == exchange->gateway->state->policy) {
        exchange->swap = planning->swap;
        planning->swap = (struct swap){ 0 };
        if (!adopt_plan(exchange, planning->refusal))
            return;
    }
    exchange_proceed(exchange);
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

static void plan_in_job(struct exchange *exchange)
{
    static const struct body_job_kind kind = { sizeof(struct planning_job), work, sequel, planning_free };
    struct planning_job *planning = body_job_new(exchange, &kind);
    if (!planning)
        return;
    planning->verdict = exchange->verdict;
    planning->identity = exchange->sandbox->identity;
    copy_placeholders(&exchange->sandbox->captured, planning);
    planning->input = swap_input_for(exchange->gateway->state, exchange->sandbox, exchange->request,
                                     buffer_slice(&exchange->held), &planning->verdict);
    planning->input.identity = &planning->identity;
    planning->input.captured = &planning->captured;
    exchange->step = STEP_HOLDING;
    body_job_start(&planning->job);
}

static bool is_costly_to_plan(const struct exchange *exchange)
{
    return exchange_has_costly_body(exchange) && exchange_key_may_be_in_body(exchange);
}

bool exchange_plan(struct exchange *exchange)
{
    exchange->swap.refused[0] = '\0';
    if (!is_costly_to_plan(exchange))
        return adopt_plan(exchange, make_plan(exchange, unsent_body(exchange), &exchange->swap));
    plan_in_job(exchange);
    return false;
}

void exchange_note_placeholders(struct exchange *exchange)
{
    exchange->swap.refused[0] = '\0';
    IGNORE_RESULT(make_plan(exchange, exchange_has_costly_body(exchange) ? SLICE("") : unsent_body(exchange),
                            &exchange->swap));
    exchange_drop_plan(exchange);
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
struct refusal exchange_plan_again(struct exchange *exchange)
{
    /* A review cannot wait for a job. What waits for a person is planned afresh once they approve. */
    if (!exchange->sent && is_costly_to_plan(exchange))
        return exchange->approval_sought ? NO_REFUSAL : POLICY_CHANGED;
    struct swap fresh = { 0 };
    struct refusal refusal = make_plan(exchange, unsent_body(exchange), &fresh);
    if (!refusal.code && !exchange->sent) {
        if (!use_same_credentials(&fresh, &exchange->swap) ||
            (!exchange->request_received && exchange_key_may_be_in_body(exchange)))
            refusal = POLICY_CHANGED;
        struct swap old = exchange->swap;
        exchange->swap = fresh;
        fresh = old;
    }
    swap_free(&fresh);
    return refusal;
}
