/* Counting an allowed request against its rates and uses, and a denied one towards quarantine. */
#include "exchange_internal.h"

#include "keygate/os/clock.h"

static void look_at_store(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, storing);
    enum use_state state = meters_use_state(exchange->gateway->state->meters, &exchange->receipt);
    if (state == USE_UNSTORED)
        list_append(&exchange->gateway->storing, &task->link);
    else if (state == USE_STORED)
        exchange_record(exchange);
    else if (state == USE_OUTRUN)
        exchange_stop(exchange, OVER_MAX_USES, END_CUT);
    else
        exchange_stop(exchange, REFUSE(STORE_UNAVAILABLE, "its use of the rule could not be stored"),
                      END_CUT);
}

static struct refusal present_bill(struct exchange *exchange, bool pays)
{
    const struct state *state = exchange->gateway->state;
    const struct credential *used[SWAP_USES_MAX];
    struct bill bill = { exchange->sandbox->record.id,
                         verdict_counting_rule(&exchange->verdict),
                         { used, exchange->swap.count } };
    for (size_t i = 0; i < exchange->swap.count; i++)
        used[i] = policy_credential(state->policy, exchange->swap.credentials[i]);
    return (pays ? meters_charge : meters_quote)(state->meters, &bill, clock_steady(), &exchange->receipt);
}

struct refusal exchange_quote(struct exchange *exchange)
{
    const struct rule *rule = exchange->verdict.rule; /* other addresses may fall under another */
    return rule && rule_asks_whose_address(rule) ? NO_REFUSAL : present_bill(exchange, false);
}

void exchange_charge(struct exchange *exchange)
{
    const struct rule *rule = verdict_counting_rule(&exchange->verdict);
    struct refusal refusal = present_bill(exchange, true);
    exchange->is_cleared = true;
    recording_start(exchange, false);
    if (rule && !slice_to_string(slice_of(rule->name), exchange->charged_to, NAME_SIZE))
        refusal = OUT_OF_MEMORY;

    if (refusal.code) {
        exchange_stop(exchange, refusal, END_CUT);
    } else if (exchange->receipt.use) {
        exchange->step = STEP_STORING;
        exchange->progressed = clock_steady();
        exchange->storing.run = look_at_store;
        list_append(&exchange->gateway->storing, &exchange->storing.link);
    } else {
        exchange_record(exchange);
    }
}

struct refusal exchange_check_charge(const struct exchange *exchange)
{
    const struct rule *rule = verdict_counting_rule(&exchange->verdict);
    bool is_paid = !rule || (strcmp(rule->name, exchange->charged_to) == 0 &&
                             (rule->limits.max_uses == 0 || exchange->receipt.use));
    return is_paid ? NO_REFUSAL : POLICY_CHANGED;
}

void exchange_count_denial(struct exchange *exchange)
{
    const struct profile *profile = exchange_profile(exchange);
    const struct rule *rule = exchange->verdict.rule;
    struct state *state = exchange->gateway->state;
    struct sandbox *sandbox = exchange->sandbox;
    if (!profile || profile->quarantine.count == 0 || (rule && rule->is_quiet) || exchange->is_background ||
        !refusal_has(exchange->refusal.code, IS_OFFENCE) ||
        standing_of_sandbox(state, sandbox, clock_wall()).code)
        return;
    /* The control thread lowers the flag while the workers stand still, so never before it is raised. Until
     * it is raised, another worker can reach the limit afresh. */
    if (meters_count_denial(state->meters, sandbox, sandbox->record.id, profile->quarantine,
                            clock_steady()) &&
        sandbox_quarantine(sandbox))
        log_quarantine(exchange);
}
