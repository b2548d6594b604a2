/*
 * Storing what has been spent, and sharing out what is left. Each node of a fleet holds a part of that in the
 * store, and admits calls only within it. The parts together never pass what is left, so the fleet overshoots
 * by at most one call for each node.
 */
#include "accounts.h"
#include "control/upkeep.h"

#include "keygate/control/control.h"

/* After this long without a call, a node gives its part back and forgets the account. */
#define IDLE (10 * MINUTE)

static struct budget_account *saving_at(struct link *link)
{
    return CONTAINER_OF(link, struct budget_account, saving_link);
}

static bool is_idle(const struct budget_account *account, millis now)
{
    return account->calls == 0 && now - account->last_use >= IDLE;
}

/* A part that this node holds must follow what the others spend. One query reads all such accounts. */
static void choose_accounts(struct control *control, bool is_tick, struct list *batch)
{
    struct spending *spending = control->state.spending;
    millis now = clock_since_boot();
    pthread_mutex_lock(&spending->mutex);
    LIST_EACH(link, &spending->accounts) {
        struct budget_account *account = CONTAINER_OF(link, struct budget_account, link);
        if (is_idle(account, now) && account->unsaved == 0 && account->next.held_here == 0) {
            account_drop(spending, account);
        } else if (account->is_wanted || (is_tick && (account->unsaved > 0 || account->is_awaited ||
                                                      account->next.held_here > 0))) {
            account->found =
                (struct spending_record){ .name = account->name, .sandbox_id = account->sandbox_id };
            account->is_found = false;
            list_append(batch, &account->saving_link);
        }
    }
    pthread_mutex_unlock(&spending->mutex);
}

static void note_record(void *context, const struct spending_record *record)
{
    struct spending *spending = context;
    pthread_mutex_lock(&spending->mutex);
    struct table_entry *entry = table_find(&spending->by_name, slice_of(record->name));
    pthread_mutex_unlock(&spending->mutex);
    if (!entry)
        return;
    struct budget_account *account = CONTAINER_OF(entry, struct budget_account, entry);
    account->found = *record;
    account->found.name = account->name;
    account->is_found = true;
}

static bool read_records(struct control *control, const struct list *batch, struct error *error)
{
    struct spending *spending = control->state.spending;
    const char *node = control->fleet.self.id;
    bool ok =
        batch->count == 1 || store_each_spending(control->store, node, NULL, note_record, spending, error);
    LIST_EACH(link, batch) {
        if (ok && !saving_at(link)->is_found)
            ok = store_each_spending(control->store, node, saving_at(link)->name, note_record, spending,
                                     error);
    }
    return ok;
}

/* Half of an even share, so that there is some left for a node that gets busy. */
static void share_out(struct budget_account *account, size_t nodes)
{
    const struct spending_record *found = &account->found;
    uint64_t left =
        amount_less(account->budget.limit, amount_sum(account->next.spent, found->held_elsewhere));
    uint64_t reserved = size_min(account->reserved, account->budget.limit),
             spare = amount_less(left, reserved);
    uint64_t share = is_idle(account, clock_since_boot()) ? 0 : spare / (2 * nodes);
    if (share == 0 && spare > 0 && account->is_awaited)
        share = 1;
    uint64_t old_share = amount_less(found->held_here, reserved);
    bool is_near_enough =
        found->held_here >= reserved && old_share >= share - share / 4 && old_share <= share + share / 4;
    account->next.held_here = is_near_enough ? found->held_here : reserved + share;
    account->next_ceiling = account->next.spent + size_min(account->next.held_here, left);
    account->next_may_grow = spare > 0;
    /* A smaller part holds at once, and a larger one only once it is stored. */
    account->ceiling = size_min(account->ceiling, account->next_ceiling);
}

static void plan(const struct control *control, struct budget_account *account)
{
    const struct spending_record *found = &account->found;
    if (found->began > account->began) {
        uint64_t unsaved = account->unsaved; /* this node's clock is behind */
        account_begin_period(account, found->began);
        account->unsaved = unsaved;
    }
    account->saving = account->unsaved;
    account->next = *found;
    account->next.began = account->began;
    account->next.spent = amount_sum(found->began == account->began ? found->spent : 0, account->saving);
    account->next_ceiling = AMOUNT_MAX;
    account->next_may_grow = false;
    if (fleet_size(&control->fleet) > 0)
        share_out(account, fleet_size(&control->fleet));
    account->is_wanted = account->is_awaited = false;
}

static bool changes_spending(const struct budget_account *account)
{
    return account->saving > 0 || (!account->is_found && account->next.held_here > 0);
}

static bool write_records(struct control *control, const struct list *batch, struct error *error)
{
    bool has_begun = false;
    LIST_EACH(link, batch) {
        const struct budget_account *account = saving_at(link);
        bool changes_hold = account->next.held_here != account->found.held_here;
        if (!has_begun && (changes_hold || changes_spending(account))) {
            store_begin(control->store);
            has_begun = true;
        }
        if (changes_spending(account))
            store_put_spending(control->store, &account->next);
        if (changes_hold)
            store_put_hold(control->store, control->fleet.self.id, &account->next);
    }
    return !has_begun || store_commit(control->store, error);
}

/* Other nodes take over this one's parts once its lease has run out. */
static void adopt(const struct control *control, struct budget_account *account, millis began)
{
    if (account->began != account->next.began)
        return;
    account->stored = account->next.spent;
    account->unsaved -= account->saving;
    account->ceiling = account->next_ceiling;
    account->may_grow = account->next_may_grow;
    account->known_until = control->fleet.is_shared ? began + control->fleet.self.lease : NEVER;
}

/* Only the node whose spending passes the mark tells of it, and so it is told once. */
static void warn_if_low(struct control *control, const struct budget_account *account,
                        const struct budget *budget)
{
    uint64_t mark = budget->limit - budget->limit / 5;
    if (account->next.spent < mark || account->next.spent - account->saving >= mark)
        return;
    struct buffer detail = { 0 };
    if (account->credential[0])
        buffer_printf(&detail, "credential '%s'%s%s%s", account->credential,
                      account->owner[0] ? " of owner '" : "", account->owner, account->owner[0] ? "'" : "");
    else
        buffer_printf(&detail, "sandbox '%s'", account->sandbox);
    buffer_add_text(&detail, " has spent ");
    amount_write_with_unit(budget->unit, account->next.spent, &detail);
    buffer_add_text(&detail, " of its budget of ");
    budget_write(budget, &detail);
    alarm_raise_with(control, &(struct server_alarm_facts){ .alarm = ALARM_BUDGET_LOW,
                                                            .detail = buffer_string(&detail),
                                                            .sandbox = account->sandbox,
                                                            .credential = account->credential,
                                                            .owner = account->owner });
    buffer_free(&detail);
}

static bool save_batch(struct control *control, const struct list *batch, struct error *error)
{
    struct spending *spending = control->state.spending;
    millis began = clock_since_boot();
    if (!fleet_may_write(control))
        return FAIL(error, "%s", control->fleet.problem.text);
    if (!read_records(control, batch, error))
        return false;
    pthread_mutex_lock(&spending->mutex);
    LIST_EACH(link, batch)
        plan(control, saving_at(link));
    pthread_mutex_unlock(&spending->mutex);
    if (!write_records(control, batch, error))
        return false;
    LIST_EACH(link, batch) {
        pthread_mutex_lock(&spending->mutex);
        adopt(control, saving_at(link), began);
        struct budget budget = saving_at(link)->budget;
        pthread_mutex_unlock(&spending->mutex);
        warn_if_low(control, saving_at(link), &budget);
    }
    return true;
}

/* After a failure the accounts stay wanted, so that nobody rings again, and each tick tries them. */
void spending_save(struct control *control, bool is_tick)
{
    struct spending *spending = control->state.spending;
    struct list batch = { 0 };
    struct error error;
    choose_accounts(control, is_tick, &batch);
    if (batch.count == 0)
        return;
    bool ok = save_batch(control, &batch, &error);
    if (!ok)
        report_store_health(control, false, &error, "spending is not being saved");
    pthread_mutex_lock(&spending->mutex);
    for (struct link *link; (link = list_pop(&batch));)
        saving_at(link)->is_wanted |= !ok;
    pthread_mutex_unlock(&spending->mutex);
    workers_wake(control->workers);
}

void spending_reconsider(struct control *control)
{
    struct spending *spending = control->state.spending;
    pthread_mutex_lock(&spending->mutex);
    LIST_EACH(link, &spending->accounts)
        CONTAINER_OF(link, struct budget_account, link)->is_wanted = true;
    pthread_mutex_unlock(&spending->mutex);
    spending_save(control, false);
}
