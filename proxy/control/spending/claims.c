/* Which budgets a call falls under. */
#include "keygate/control/spending.h"

static void add(struct claims *claims, struct claim claim)
{
    if (claims->count < CLAIMS_MAX)
        claims->items[claims->count++] = claim;
}

/* Of two of one kind the lower stands, so whoever creates a sandbox cannot widen its profile. */
void claims_start(struct claims *claims, const struct sandbox *sandbox, const struct profile *profile)
{
    static const struct budgets none;
    const struct budgets *own = sandbox ? &sandbox->record.budgets : &none;
    claims->count = 0;
    for (size_t i = 0; i < own->count; i++) {
        const struct budget *mine = &own->items[i],
                            *like = profile ? budgets_find(&profile->budgets, mine) : NULL;
        bool is_capped = like && like->limit < mine->limit && !mine->is_raised;
        add(claims, (struct claim){ is_capped ? *like : *mine, sandbox, NULL });
    }
    for (size_t i = 0; profile && i < profile->budgets.count; i++) {
        if (!budgets_find(own, &profile->budgets.items[i]))
            add(claims, (struct claim){ profile->budgets.items[i], sandbox, NULL });
    }
}

void claims_add(struct claims *claims, const struct sandbox *sandbox, const struct credential *credential)
{
    for (size_t i = 0; i < credential->budgets.count; i++)
        add(claims, (struct claim){ credential->budgets.items[i], sandbox, credential });
}

void claims_list_all(struct claims *claims, const struct sandbox *sandbox, const struct profile *profile)
{
    claims_start(claims, sandbox, profile);
    for (size_t i = 0; profile && i < profile->credentials.count; i++)
        claims_add(claims, sandbox, profile->credentials.items[i]);
}

struct refusal claim_refusal(const struct claim *claim)
{
    return REFUSE(BUDGET_EXHAUSTED,
                  claim->credential ? "its key's budget is spent" : "this sandbox's budget is spent");
}

void claim_describe(const struct claim *claim, struct buffer *out)
{
    buffer_add_text(out, "the budget of ");
    budget_write(&claim->budget, out);
    if (!claim->credential)
        buffer_printf(out, " for sandbox '%s'", claim->sandbox->record.name);
    else if (claim->credential->is_per_owner)
        buffer_printf(out, " for credential '%s' of owner '%s'", claim->credential->name,
                      claim->sandbox->record.owner);
    else
        buffer_printf(out, " for credential '%s'", claim->credential->name);
}
