/* A sandbox's budgets, and what model calls have used. */
#include "handlers.h"

bool input_budgets(struct call *call, struct budgets *budgets)
{
    const json_t *texts = json_object_get(call->input, "budget");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        if (!budgets_add(budgets, slice_of_json(json_array_get(texts, i)), &call->change.error)) {
            call->change.result = CHANGE_INVALID;
            return false;
        }
    }
    return true;
}

static bool check_countable(struct call *call, const struct profile *profile, const struct budget *budget)
{
    if (!profile->counts_usage)
        return CHANGE_FAIL(
            &call->change, CHANGE_INVALID,
            "a budget would count nothing in profile '%s': list a model's service, or add 'usage = yes' to a rule",
            profile->name);
    return budget->unit != UNIT_MONEY || policy_has_prices(call->state->policy) ||
           CHANGE_FAIL(&call->change, CHANGE_INVALID, "a budget in money " NEEDS_PRICES);
}

/* Fails with an error that has the budget between two texts. */
static bool refuse_beside(struct call *call, const char *before, const struct budget *budget,
                          const char *after)
{
    struct buffer text = { 0 };
    budget_write(budget, &text);
    bool ok = CHANGE_FAIL(&call->change, CHANGE_INVALID, "%s %s; %s", before, buffer_string(&text), after);
    buffer_free(&text);
    return ok;
}

bool check_new_budgets(struct call *call, const struct profile *profile, const struct budgets *budgets)
{
    for (size_t i = 0; i < budgets->count; i++) {
        const struct budget *like = budgets_find(&profile->budgets, &budgets->items[i]);
        if (!check_countable(call, profile, &budgets->items[i]))
            return false;
        if (like && like->limit < budgets->items[i].limit)
            return refuse_beside(call, "--budget can only lower the profile's", like,
                                 "an admin can raise it afterwards, with `keygate sandbox budget`");
    }
    return true;
}

bool output_budgets(struct call *call, const struct sandbox *sandbox, struct error *error)
{
    struct claims claims;
    uint64_t spent[CLAIMS_MAX];
    claims_list_all(&claims, sandbox, policy_profile(call->state->policy, sandbox->record.profile));
    if (!spending_read(call->control, &claims, spent, error))
        return false;
    output(call, "budgets", claims_view(&claims, spent));
    return true;
}

bool handle_budget_show(struct call *call)
{
    struct sandbox *sandbox;
    if (!require_sandbox(call, call->name, &sandbox) || !require_policy(call))
        return false;
    output(call, "name", json_string(sandbox->record.name));
    if (!output_budgets(call, sandbox, &call->change.error))
        call->change.result = CHANGE_FAILED;
    return call->change.result == CHANGE_DONE;
}

/* Whoever means to raise 20 USD/d, and writes 50 USD, would otherwise add a second budget and raise nothing.
 */
static bool check_period(struct call *call, const struct sandbox *sandbox, const struct profile *profile,
                         const struct budget *budget)
{
    struct claims claims;
    const struct budget *other = NULL;
    claims_start(&claims, sandbox, profile);
    for (size_t i = 0; i < claims.count; i++) {
        const struct budget *each = &claims.items[i].budget;
        if (each->unit == budget->unit && each->period == budget->period)
            return true;
        if (each->unit == budget->unit)
            other = each;
    }
    return !other ||
           refuse_beside(call, "this sandbox's budget is", other, "give the new amount for the same period");
}

bool handle_budget_set(struct call *call)
{
    struct change *change = &call->change;
    struct sandbox *sandbox;
    const struct profile *profile;
    struct budget budget;
    if (!require_sandbox(call, call->name, &sandbox) || !require_policy(call))
        return false;
    if (!budget_parse(input_bytes(call, "amount"), &budget, &change->error) ||
        !policy_require_profile(call->state->policy, sandbox->record.profile, &profile, &change->error)) {
        change->result = CHANGE_INVALID;
        return false;
    }
    if (!check_countable(call, profile, &budget) || !check_period(call, sandbox, profile, &budget) ||
        !change_sandbox_budget(call->control, change, sandbox, &budget))
        return false;
    output(call, "name", json_string(sandbox->record.name));
    IGNORE_RESULT(output_budgets(call, sandbox, &change->warning)); /* the change stands */
    return true;
}

bool handle_usage(struct call *call)
{
    json_object_update_new(call->output, usage_totals_view(call->state->usage_totals));
    return true;
}
