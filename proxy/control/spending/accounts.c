/* Reserving and charging, in memory. */
#include "accounts.h"

#include "keygate/os/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct spending *spending_new(int bell)
{
    struct spending *spending = malloc(sizeof *spending);
    if (spending)
        *spending = (struct spending){ .mutex = PTHREAD_MUTEX_INITIALIZER, .bell = bell };
    return spending;
}

void account_drop(struct spending *spending, struct budget_account *account)
{
    table_remove(&spending->by_name, &account->entry);
    list_remove(&account->link);
    free(account);
}

void spending_free(struct spending *spending)
{
    if (!spending)
        return;
    LIST_EACH(link, &spending->accounts)
        account_drop(spending, CONTAINER_OF(link, struct budget_account, link));
    table_free(&spending->by_name);
    free(spending);
}

/* The limit is no part of the name, so changing it keeps the count. */
void account_write_name(const struct claim *claim, char name[SPENDING_NAME_SIZE])
{
    const struct sandbox_record *record = &claim->sandbox->record;
    const char *unit = claim->budget.unit == UNIT_MONEY ? "money" : "tokens";
    long long period = claim->budget.period;
    if (claim->credential)
        snprintf(name, SPENDING_NAME_SIZE, "%s %lld credential %s/%s", unit, period, claim->credential->name,
                 claim->credential->is_per_owner ? record->owner : "");
    else
        snprintf(name, SPENDING_NAME_SIZE, "%s %lld sandbox %llu", unit, period,
                 (unsigned long long)record->id);
}

static struct budget_account *add_account(struct spending *spending, const struct claim *claim,
                                          const char name[SPENDING_NAME_SIZE])
{
    const struct sandbox_record *record = &claim->sandbox->record;
    struct budget_account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    memcpy(account->name, name, SPENDING_NAME_SIZE);
    if (claim->credential) {
        snprintf(account->credential, NAME_SIZE, "%s", claim->credential->name);
    } else {
        account->sandbox_id = record->id;
        memcpy(account->sandbox, record->name, NAME_SIZE);
    }
    if (!claim->credential || claim->credential->is_per_owner)
        memcpy(account->owner, record->owner, NAME_SIZE);
    table_add(&spending->by_name, &account->entry, slice_of(account->name));
    list_append(&spending->accounts, &account->link);
    return account;
}

void account_begin_period(struct budget_account *account, int64_t began)
{
    account->began = began;
    account->stored = account->unsaved = 0;
    account->known_until = 0;
}

/* A clock that goes back brings no earlier period back. */
static void follow_period(struct budget_account *account, int64_t began)
{
    if (began > account->began)
        account_begin_period(account, began);
}

int64_t claim_period_start(const struct claim *claim)
{
    if (claim->budget.period != FOR_LIFE)
        return budget_period_start(&claim->budget, clock_wall());
    return claim->credential ? 0 : (int64_t)sandbox_record_serial(&claim->sandbox->record);
}

/* NULL without memory. */
static struct budget_account *account_for(struct spending *spending, const struct claim *claim)
{
    char name[SPENDING_NAME_SIZE] = "";
    account_write_name(claim, name);
    struct table_entry *entry = table_find(&spending->by_name, slice_of(name));
    struct budget_account *account =
        entry ? CONTAINER_OF(entry, struct budget_account, entry) : add_account(spending, claim, name);
    if (!account)
        return NULL;
    follow_period(account, claim_period_start(claim));
    account->may_grow |= claim->budget.limit != account->budget.limit;
    account->budget = claim->budget;
    account->last_use = clock_since_boot();
    return account;
}

static uint64_t spent(const struct budget_account *account)
{
    return amount_sum(account->stored, account->unsaved);
}

static bool is_known(const struct budget_account *account)
{
    return clock_since_boot() < account->known_until;
}

static void want(const struct spending *spending, struct budget_account *account)
{
    if (!account->is_wanted)
        eventfd_write(spending->bell, 1);
    account->is_wanted = true;
}

static void await(const struct spending *spending, struct budget_account *account)
{
    account->is_awaited = true;
    if (!is_known(account) || account->may_grow)
        want(spending, account);
}

static bool has_room(const struct budget_account *account)
{
    return is_known(account) &&
           spent(account) + account->reserved < size_min(account->ceiling, account->budget.limit);
}

static enum admission admit(struct spending *spending, const struct claims *claims, bool cannot_wait,
                            struct reservation *reservation, size_t *exhausted)
{
    enum admission admission = ADMITTED;
    for (size_t i = 0; i < claims->count; i++) {
        struct budget_account *account = reservation->accounts[i] = account_for(spending, &claims->items[i]);
        *exhausted = i;
        if (!account)
            return ADMISSION_NO_MEMORY;
        if (spent(account) >= account->budget.limit)
            return ADMISSION_EXHAUSTED;
        if (!cannot_wait && !has_room(account)) {
            await(spending, account);
            admission = ADMISSION_LATER;
        }
    }
    return admission;
}

enum admission spending_reserve(struct spending *spending, const struct claims *claims, bool cannot_wait,
                                struct reservation *reservation, size_t *exhausted)
{
    pthread_mutex_lock(&spending->mutex);
    enum admission admission = admit(spending, claims, cannot_wait, reservation, exhausted);
    reservation->count = admission == ADMITTED ? claims->count : 0;
    for (size_t i = 0; i < reservation->count; i++) {
        struct budget_account *account = reservation->accounts[i];
        account->reserved += reservation->amounts[account->budget.unit];
        account->calls++;
    }
    pthread_mutex_unlock(&spending->mutex);
    return admission;
}

void spending_settle(struct spending *spending, struct reservation *reservation,
                     const uint64_t charged[BUDGET_UNITS])
{
    if (reservation->count == 0)
        return;
    pthread_mutex_lock(&spending->mutex);
    for (size_t i = 0; i < reservation->count; i++) {
        struct budget_account *account = reservation->accounts[i];
        if (account->budget.period != FOR_LIFE)
            follow_period(account, budget_period_start(&account->budget, clock_wall()));
        account->reserved -= reservation->amounts[account->budget.unit];
        account->calls--;
        account->unsaved = amount_sum(account->unsaved, charged[account->budget.unit]);
        account->last_use = clock_since_boot();
        if (account->is_awaited)
            want(spending, account);
    }
    pthread_mutex_unlock(&spending->mutex);
    reservation->count = 0;
}

void spending_charge(struct spending *spending, const struct claims *claims,
                     const uint64_t charged[BUDGET_UNITS])
{
    if (claims->count == 0)
        return;
    pthread_mutex_lock(&spending->mutex);
    for (size_t i = 0; i < claims->count; i++) {
        struct budget_account *account = account_for(spending, &claims->items[i]);
        if (account)
            account->unsaved = amount_sum(account->unsaved, charged[account->budget.unit]);
    }
    pthread_mutex_unlock(&spending->mutex);
}

bool spending_peek(struct spending *spending, const struct claims *claims, uint64_t amounts[CLAIMS_MAX],
                   bool *is_all_known)
{
    bool has_memory = true;
    *is_all_known = true;
    pthread_mutex_lock(&spending->mutex);
    for (size_t i = 0; i < claims->count && has_memory; i++) {
        struct budget_account *account = account_for(spending, &claims->items[i]);
        has_memory = account != NULL;
        amounts[i] = account ? spent(account) : 0;
        if (account && !is_known(account)) {
            await(spending, account);
            *is_all_known = false;
        }
    }
    pthread_mutex_unlock(&spending->mutex);
    return has_memory && *is_all_known;
}
