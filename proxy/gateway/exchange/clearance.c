/* What must be durable before a request that passes is charged: the marks it earns, and its use of a grant.
 */
#include "exchange_internal.h"

#include "keygate/control/grants.h"
#include "keygate/control/inbox.h"
#include "keygate/control/marks.h"

/* A captured token opens an account as any key does, though no rule names it. */
static unsigned marks_earned(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    unsigned marks = verdict_marks(verdict);
    for (size_t i = 0; i < exchange->swap.count && !(verdict->rule && verdict->rule->exposes); i++)
        marks |= exchange->swap.captured[i] ? EXPOSES_PRIVATE : 0;
    return marks;
}

bool exchange_completes_trifecta(const struct exchange *exchange)
{
    unsigned marks = exchange->sandbox->marks.in_force;
    return marks != BOTH_MARKS && (marks | marks_earned(exchange)) == BOTH_MARKS;
}

static bool is_guarded(const struct exchange *exchange)
{
    const struct profile *profile = exchange_profile(exchange);
    return profile && profile->trifecta != DECISION_ALLOW;
}

/* A failing store stops only the sandboxes that rely on their marks. */
static unsigned marks_owed(const struct exchange *exchange)
{
    const struct sandbox *sandbox = exchange->sandbox;
    unsigned owed = marks_earned(exchange) & ~(sandbox->marks.confirmed | exchange->marks_posted);
    return owed == 0 || is_guarded(exchange) ? owed : owed & ~sandbox->marks.in_force;
}

static void after_marking(struct exchange *exchange, struct control_task *control_task)
{
    if (control_task->refusal.code && is_guarded(exchange))
        exchange_stop(exchange, control_task->refusal, END_CUT);
    else
        exchange_proceed(exchange);
}

bool exchange_can_skip_marking(const struct exchange *exchange)
{
    return exchange->control_task && exchange->after_control_task == after_marking && !is_guarded(exchange);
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
    if (marks == 0 || state->lease_until == NEVER || is_guarded(exchange))
        return marks;
    struct control_task *control_task =
        marks_note_posted(&exchange->sandbox->marks, marks) ? control_task_for(exchange, marks) : NULL;
    if (control_task)
        task_queues_post(&state->task_queues, QUEUE_CONTROL_TASKS, control_task);
    control_task_release(control_task);
    return 0;
}

static void mark(struct exchange *exchange, unsigned marks)
{
    /* It was written whole before the sandbox could have read both kinds, so it cannot carry them out. */
    exchange->predates_trifecta |= exchange->request_received && !request_is_duplex(exchange->request) &&
                                   !exchange->verdict.in_trifecta &&
                                   (exchange->marks_seen | marks) == BOTH_MARKS;
    exchange->marks_posted |= marks;
    exchange_await(exchange, control_task_for(exchange, marks), STEP_STORING, after_marking);
}

static void after_spending(struct exchange *exchange, struct control_task *control_task)
{
    if (control_task->refusal.code)
        exchange->grant = NULL;
    if (control_task->refusal.code == REFUSAL_STORE_UNAVAILABLE)
        exchange_stop(exchange, control_task->refusal, END_CUT);
    else
        exchange_proceed(exchange);
}

void exchange_clear(struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    bool mocks = verdict->decision == DECISION_MOCK;
    bool spends = verdict->grant && !exchange->grant && verdict->grant->uses_left != USES_UNCOUNTED;
    unsigned marks = marks_to_await(exchange);
    struct refusal refusal = mocks             ? (exchange->caller->own_request ? NOW_MOCKED : NO_REFUSAL)
                             : marks || spends ? exchange_quote(exchange)
                                               : NO_REFUSAL;
    if (refusal.code) {
        exchange_stop(exchange, refusal, END_CUT);
    } else if (marks) {
        mark(exchange, marks);
    } else if (mocks) {
        exchange_mock(exchange);
    } else {
        exchange->grant = verdict->grant;
        if (spends)
            exchange_await(exchange, control_task_to_spend(exchange->sandbox, verdict->grant), STEP_STORING,
                           after_spending);
        else
            exchange_charge(exchange);
    }
}
