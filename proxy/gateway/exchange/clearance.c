#include "clearance.h"

#include "exchange_internal.h"

#include "keygate/control/grants.h"
#include "keygate/control/inbox.h"
#include "keygate/control/marks.h"

/* A captured token opens an account as any key does, though no rule names it. */
static unsigned marks_earned(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    unsigned marks = verdict_marks(verdict);
    for (size_t i = 0; i < exchange->plan.swap.count && !(verdict->rule && verdict->rule->exposes); i++)
        marks |= exchange->plan.swap.captured[i] ? EXPOSES_PRIVATE : 0;
    return marks;
}

bool clearance_completes_trifecta(const struct exchange *exchange)
{
    unsigned marks = exchange->sandbox->marks.in_force;
    return marks != BOTH_MARKS && (marks | marks_earned(exchange)) == BOTH_MARKS;
}

bool clearance_relies_on_marks(const struct exchange *exchange)
{
    const struct profile *profile = judge_profile(exchange);
    return profile && profile->trifecta != DECISION_ALLOW;
}

/* A failing store stops only the sandboxes that rely on their marks. */
static unsigned marks_owed(const struct exchange *exchange)
{
    const struct sandbox *sandbox = exchange->sandbox;
    unsigned owed = marks_earned(exchange) & ~(sandbox->marks.confirmed | exchange->clearance.marks_posted);
    return owed == 0 || clearance_relies_on_marks(exchange) ? owed : owed & ~sandbox->marks.in_force;
}

static struct control_task *control_task_for(const struct exchange *exchange, unsigned marks)
{
    struct control_task *control_task = control_task_to_mark(exchange->sandbox, marks);
    if (control_task) {
        control_task->id = exchange->id;
        describe_request(exchange, &control_task->text);
    }
    return control_task;
}

/* A shared store may be far away, so only a sandbox that relies on its marks waits for it. */
static unsigned marks_to_await(struct exchange *exchange)
{
    struct state *state = exchange->gateway->state;
    unsigned marks = marks_owed(exchange);
    if (marks == 0 || state->lease_until == NEVER || clearance_relies_on_marks(exchange))
        return marks;
    struct control_task *control_task =
        marks_note_posted(&exchange->sandbox->marks, marks) ? control_task_for(exchange, marks) : NULL;
    if (control_task)
        task_queues_post(&state->task_queues, QUEUE_CONTROL_TASKS, control_task);
    control_task_release(control_task);
    return 0;
}

/* Whether the request would take one of a grant's counted uses. */
static bool spends_grant(const struct exchange *exchange)
{
    const struct grant *grant = exchange->verdict.grant;
    return grant && !exchange->clearance.grant && grant->uses_left != USES_UNCOUNTED;
}

enum step step_mark(struct exchange *exchange)
{
    bool mocks = exchange->verdict.decision == DECISION_MOCK;
    unsigned marks = marks_to_await(exchange);
    if (mocks && exchange->caller->own_request)
        return exchange_refuse(exchange, NOW_MOCKED);
    if (marks == 0)
        return mocks ? STEP_MOCK : STEP_RESERVE_BUDGET;

    /* A request that its limits would stop earns no mark. */
    struct refusal refusal = mocks ? NO_REFUSAL : charge_quote(exchange);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    /* It was written whole before the sandbox could have read both kinds, so it cannot carry them out. */
    bool is_whole = exchange->body.is_received && !request_is_duplex(exchange->request);
    if (is_whole && !exchange->verdict.in_trifecta && (exchange->marks_seen | marks) == BOTH_MARKS)
        exchange->clearance.predates_trifecta = true;
    exchange->clearance.marks_posted |= marks;
    return await_task(exchange, control_task_for(exchange, marks), STEP_WAIT);
}

enum step after_marking(struct exchange *exchange, struct control_task *done)
{
    if (done->refusal.code && clearance_relies_on_marks(exchange))
        return exchange_refuse(exchange, done->refusal);
    return STEP_DECIDE;
}

enum step step_spend_grant(struct exchange *exchange)
{
    const struct grant *grant = exchange->verdict.grant;
    bool spends = spends_grant(exchange);
    /* A request that its limits would stop takes no use. */
    struct refusal refusal = spends ? charge_quote(exchange) : NO_REFUSAL;
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    exchange->clearance.grant = grant;
    return spends ? await_task(exchange, control_task_to_spend(exchange->sandbox, grant), STEP_WAIT)
                  : STEP_CHARGE;
}

enum step after_spending(struct exchange *exchange, struct control_task *done)
{
    if (done->refusal.code)
        clearance_drop_grant(exchange);
    if (done->refusal.code == REFUSAL_STORE_UNAVAILABLE)
        return exchange_refuse(exchange, done->refusal);
    return STEP_DECIDE;
}

void clearance_drop_grant(struct exchange *exchange)
{
    exchange->clearance.grant = NULL;
}
