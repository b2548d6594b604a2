#include "charge.h"

#include "exchange_internal.h"
#include "gateway/filter/recording.h"

#include "keygate/os/clock.h"

static struct refusal present_bill(struct exchange *exchange, bool pays)
{
    const struct state *state = exchange->gateway->state;
    const struct credential *used[SWAP_USES_MAX];
    struct bill bill = { exchange->sandbox->record.id,
                         verdict_counting_rule(&exchange->verdict),
                         { used, exchange->plan.swap.count } };
    for (size_t i = 0; i < exchange->plan.swap.count; i++)
        used[i] = policy_credential(state->policy, exchange->plan.swap.credentials[i]);
    return (pays ? meters_charge : meters_quote)(state->meters, &bill, clock_steady(),
                                                 &exchange->charge.receipt);
}

struct refusal charge_quote(struct exchange *exchange)
{
    const struct rule *rule = exchange->verdict.rule; /* other addresses may fall under another */
    return rule && rule_asks_whose_address(rule) ? NO_REFUSAL : present_bill(exchange, false);
}

enum step step_charge(struct exchange *exchange)
{
    const struct rule *rule = verdict_counting_rule(&exchange->verdict);
    struct refusal refusal = present_bill(exchange, true);
    exchange->charge.is_done = true;
    recording_start(exchange, false);
    if (rule && !slice_to_string(slice_of(rule->name), exchange->charge.rule, NAME_SIZE))
        refusal = OUT_OF_MEMORY;
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    return exchange->charge.receipt.use ? await_store(exchange) : STEP_LOG;
}

enum step after_storing_use(struct exchange *exchange, struct control_task *done)
{
    (void)done;
    switch (meters_use_state(exchange->gateway->state->meters, &exchange->charge.receipt)) {
    case USE_UNSTORED:
        return await_store(exchange);
    case USE_STORED:
        return STEP_LOG;
    case USE_OUTRUN:
        return exchange_refuse(exchange, OVER_MAX_USES);
    default:
        return exchange_refuse(exchange,
                               REFUSE(STORE_UNAVAILABLE, "its use of the rule could not be stored"));
    }
}

void charge_refund(struct exchange *exchange)
{
    meters_refund(exchange->gateway->state->meters, &exchange->charge.receipt);
}

void charge_free(struct exchange *exchange)
{
    meters_release(exchange->gateway->state->meters, &exchange->charge.receipt);
}

struct refusal charge_check(const struct exchange *exchange)
{
    const struct rule *rule = verdict_counting_rule(&exchange->verdict);
    bool is_paid = !rule || (strcmp(rule->name, exchange->charge.rule) == 0 &&
                             (rule->limits.max_uses == 0 || exchange->charge.receipt.use));
    return is_paid ? NO_REFUSAL : POLICY_CHANGED;
}

void charge_count_denial(struct exchange *exchange)
{
    const struct profile *profile = judge_profile(exchange);
    struct state *state = exchange->gateway->state;
    struct sandbox *sandbox = exchange->sandbox;
    if (!profile || profile->quarantine.count == 0)
        return;
    if (!refusal_has(exchange->outcome.refusal.code, IS_OFFENCE) || explanation_is_noise(exchange))
        return;
    if (standing_of_sandbox(state, sandbox, clock_wall()).code)
        return;
    /* The control thread lowers the flag while the workers stand still, so never before it is raised. Until
     * it is raised, another worker can reach the limit afresh. */
    if (meters_count_denial(state->meters, sandbox, sandbox->record.id, profile->quarantine,
                            clock_steady()) &&
        sandbox_quarantine(sandbox))
        log_quarantine(exchange);
}
