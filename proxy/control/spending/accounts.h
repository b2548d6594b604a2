/* What the files of this folder share. All of it is under the mutex, and only the control thread frees an
 * account. */
#pragma once

#include "keygate/control/spending.h"
#include "keygate/store/spending.h"

#include <pthread.h>

struct budget_account {
    struct table_entry entry;
    struct link link;
    char name[SPENDING_NAME_SIZE];
    uint64_t sandbox_id; /* 0 for a credential's */
    char sandbox[NAME_SIZE], credential[NAME_SIZE],
        owner[NAME_SIZE]; /* whose it is; those that do not apply are empty */
    struct budget budget; /* as the latest call had it */

    int64_t began;            /* its period's start or, for a sandbox's life, the serial of its run */
    uint64_t stored, unsaved; /* together, what is spent in that period */
    uint64_t reserved;
    size_t calls;                 /* that have a reservation */
    uint64_t ceiling;             /* this node admits a call while spending and reservations are below it */
    millis known_until, last_use; /* since boot */

    bool is_awaited; /* a call waits for it */
    bool is_wanted;  /* it is to be saved at once */
    bool may_grow;   /* doing so could raise the ceiling */

    struct link saving_link; /* the rest is save.c's, and needs no lock */
    struct spending_record found, next;
    uint64_t saving, next_ceiling;
    bool is_found, next_may_grow;
};

struct spending {
    pthread_mutex_t mutex;
    struct table by_name;
    struct list accounts;
    int bell;
};

/* The name of the claim's account, in memory and in the store. */
void account_write_name(const struct claim *claim, char name[SPENDING_NAME_SIZE]);
/* What its account's `began` is now, by this node's clock. */
int64_t claim_period_start(const struct claim *claim);
/* What this node knows to be spent of each. False without memory, or unless `*is_all_known`. */
MUST_USE bool spending_peek(struct spending *spending, const struct claims *claims,
                            uint64_t amounts[CLAIMS_MAX], bool *is_all_known);
/* Starts a later period, with nothing spent. */
void account_begin_period(struct budget_account *account, int64_t began);
void account_drop(struct spending *spending, struct budget_account *account);

static inline uint64_t amount_sum(uint64_t one, uint64_t other)
{
    return size_min(one + other, AMOUNT_MAX);
}

static inline uint64_t amount_less(uint64_t amount, uint64_t taken)
{
    return amount - size_min(amount, taken);
}
