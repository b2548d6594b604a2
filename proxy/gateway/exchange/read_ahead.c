/*
 * Judging a costly body in a job. Its verdict is thrown away, since the state may change meanwhile. What the
 * rules concluded about the body stays in the inspection, so the worker then decides without reading it.
 */
#include "body_job.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/operations.h"
#include "keygate/os/clock.h"

struct reading_job {
    struct body_job job;
    const struct profile *profile;
    struct facts facts;
    struct candidate addresses[ADDRESSES_MAX];
    size_t address_count;
};

static void decide(struct reading_job *reading, const struct candidate *address)
{
    const struct request *request = reading->job.request;
    reading->facts.address = address;
    struct verdict verdict = policy_decide(reading->profile, request, &reading->facts);
    reading->facts.address = NULL;
    policy_diagnose(reading->profile, request, &reading->facts, &verdict);
}

static void work(struct body_job *job)
{
    struct reading_job *reading = CONTAINER_OF(job, struct reading_job, job);
    struct slice refs;
    if (git_path_is_push(job->request->path)) /* the worker asks for these, whatever the rules do */
        IGNORE_RESULT(inspection_operations(&job->inspection, PROTOCOL_GIT, &refs));
    if (reading->address_count == 0)
        decide(reading, NULL);
    for (size_t i = 0; i < reading->address_count; i++)
        decide(reading, reading->addresses[i].endpoint.port != 0 ? &reading->addresses[i] : NULL);
}

static enum step sequel(struct exchange *exchange, struct body_job *job)
{
    exchange->is_read_ahead = job->policy == exchange->gateway->state->policy;
    return STEP_DECIDE;
}

static struct slice copy_values(struct arena *arena, struct slice values)
{
    char *copy = values.len > 0 ? arena_alloc(arena, values.len) : NULL;
    return copy ? (struct slice){ memcpy(copy, values.ptr, values.len), values.len } : SLICE("");
}

/* The job may outlive the sandbox. */
static const struct known_ids *copy_known_ids(struct arena *arena, const struct known_ids *ids)
{
    struct known_ids *copy = ids ? arena_alloc(arena, sizeof *copy) : NULL;
    if (copy)
        known_ids_copy(ids, copy);
    return copy;
}

enum step step_read_ahead(struct exchange *exchange)
{
    static const struct body_job_kind kind = { sizeof(struct reading_job), work, sequel, NULL };
    /* A grant makes a rule read the body in a second way. This one does that too, and covers nothing. */
    static const struct grant no_grant = { .is_revoked = true };
    struct reading_job *reading = body_job_new(exchange, &kind);
    if (!reading)
        return exchange_refuse(exchange, OUT_OF_MEMORY);
    struct facts *facts = &reading->facts;
    for (; reading->address_count < exchange->destination.route.count; reading->address_count++)
        judge_facts(exchange, &exchange->destination.route.items[reading->address_count], 0,
                    &reading->addresses[reading->address_count]);
    *facts = judge_facts(exchange, NULL, clock_wall(), NULL);
    facts->values = copy_values(&reading->job.arena, facts->values);
    facts->known_ids = copy_known_ids(&reading->job.arena, facts->known_ids);
    facts->grant = facts->grants && facts->grants->count > 0 ? &no_grant : NULL;
    facts->grants = NULL;
    facts->body = &reading->job.inspection;
    reading->profile = judge_profile(exchange);
    return body_job_start(&reading->job);
}

void read_ahead_forget(struct exchange *exchange)
{
    exchange->is_read_ahead = false;
}
