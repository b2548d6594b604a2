/* Showing what is spent and left. */
#include "accounts.h"

#include "keygate/control/control.h"
#include "keygate/os/clock.h"

static json_t *view_claim(const struct claim *claim, uint64_t amount)
{
    const struct budget *budget = &claim->budget;
    struct buffer text = { 0 };
    millis renewal = budget_renewal(budget, clock_wall());
    budget_write(budget, &text);
    json_t *view =
        json_pack("{ss ss? ss so so so ss?}", "budget", buffer_string(&text), "credential",
                  claim->credential ? claim->credential->name : NULL, "unit",
                  budget->unit == UNIT_MONEY ? "USD" : "tokens", "limit",
                  amount_view(budget->unit, budget->limit), "spent", amount_view(budget->unit, amount),
                  "left", amount_view(budget->unit, amount_less(budget->limit, amount)), "renews",
                  renewal == NEVER ? NULL : time_format(renewal).text);
    buffer_free(&text);
    return view;
}

json_t *claims_view(const struct claims *claims, const uint64_t spent[CLAIMS_MAX])
{
    json_t *view = json_array();
    for (size_t i = 0; i < claims->count; i++)
        json_array_append_new(view, view_claim(&claims->items[i], spent[i]));
    return view;
}

json_t *spending_view(struct spending *spending, const struct claims *claims, bool *is_all_known)
{
    uint64_t spent[CLAIMS_MAX];
    return spending_peek(spending, claims, spent, is_all_known) ? claims_view(claims, spent) : NULL;
}

static void keep_record(void *context, const struct spending_record *record)
{
    *(struct spending_record *)context = *record;
}

/* Only this thread saves, so nothing moves from memory to the store between the two readings. */
bool spending_read(struct control *control, const struct claims *claims, uint64_t spent[CLAIMS_MAX],
                   struct error *error)
{
    struct spending *spending = control->state.spending;
    for (size_t i = 0; i < claims->count; i++) {
        char name[SPENDING_NAME_SIZE] = "";
        struct spending_record stored = { 0 };
        int64_t began = claim_period_start(&claims->items[i]);
        account_write_name(&claims->items[i], name);
        if (!store_each_spending(control->store, control->fleet.self.id, name, keep_record, &stored, error))
            return false;
        spent[i] = stored.began >= began ? stored.spent : 0;
        pthread_mutex_lock(&spending->mutex);
        struct table_entry *entry = table_find(&spending->by_name, slice_of(name));
        const struct budget_account *account =
            entry ? CONTAINER_OF(entry, struct budget_account, entry) : NULL;
        if (account && account->began >= began)
            spent[i] = amount_sum(spent[i], account->unsaved);
        pthread_mutex_unlock(&spending->mutex);
    }
    return true;
}
