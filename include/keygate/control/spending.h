/*
 * The counts behind `budget`. A call reserves the most that it could cost, and is charged what it did cost.
 * It may go while spending and reservations together are under the limit, so only the last call can
 * overshoot.
 *
 * Workers share the counts under one lock. The control thread stores them each second. In a fleet it also
 * sets a part of what is left aside for this node, and calls need no word with the database while they stay
 * within that.
 */
#pragma once

#include "keygate/base/budget.h"
#include "keygate/control/sandbox.h"

struct control;
struct spending;

/* One budget, with whose it is. */
struct claim {
    struct budget budget;
    const struct sandbox *sandbox;
    const struct credential *credential; /* NULL if it is the sandbox's or its profile's */
};

enum { CLAIMS_MAX = (2 + SWAP_USES_MAX) * BUDGETS_MAX };

struct claims {
    struct claim items[CLAIMS_MAX];
    size_t count;
};

/* Starts the list with the budgets of the sandbox itself, and of its profile. Either may be NULL. */
void claims_start(struct claims *claims, const struct sandbox *sandbox, const struct profile *profile);
/* Adds a credential's budgets, as far as there is room. */
void claims_add(struct claims *claims, const struct sandbox *sandbox, const struct credential *credential);
/* Starts the list with every budget that the sandbox could meet. */
void claims_list_all(struct claims *claims, const struct sandbox *sandbox, const struct profile *profile);
/* An array with the limit of each budget, and what is spent and left of it. */
json_t *claims_view(const struct claims *claims, const uint64_t spent[CLAIMS_MAX]);
/* What a call gets once the budget is spent. */
MUST_USE struct refusal claim_refusal(const struct claim *claim);
/* Appends words such as "this sandbox's budget of 20 USD/d". */
void claim_describe(const struct claim *claim, struct buffer *out);

/* `bell` wakes the control thread. NULL without memory. */
MUST_USE struct spending *spending_new(int bell);
void spending_free(struct spending *spending);

/* What a call holds until it is settled. It starts zeroed. */
struct reservation {
    struct budget_account *accounts[CLAIMS_MAX];
    size_t count;
    uint64_t amounts[BUDGET_UNITS];
};

enum admission {
    ADMITTED,
    ADMISSION_LATER, /* ask again when the worker is woken: other calls hold what is left, or it is not known
                        yet */
    ADMISSION_EXHAUSTED,
    ADMISSION_NO_MEMORY,
};

/*
 * Reserves `reservation->amounts` under every claim, or under none. If one is exhausted, `*exhausted` is its
 * index. With `cannot_wait`, other calls' reservations are not counted.
 */
MUST_USE enum admission spending_reserve(struct spending *spending, const struct claims *claims,
                                         bool cannot_wait, struct reservation *reservation,
                                         size_t *exhausted);
/* Charges an amount in each unit in place of the reservation, and empties that. */
void spending_settle(struct spending *spending, struct reservation *reservation,
                     const uint64_t charged[BUDGET_UNITS]);

/* Charges for something that had no reservation. */
void spending_charge(struct spending *spending, const struct claims *claims,
                     const uint64_t charged[BUDGET_UNITS]);

/*
 * An array with what is spent and left of each budget. If the store must be asked first, it is NULL and
 * `*is_all_known` is false: ask again when the worker is woken, or after spending_save().
 */
MUST_USE json_t *spending_view(struct spending *spending, const struct claims *claims, bool *is_all_known);

/* For the control thread: what is spent of each, by the store and this node. It sets nothing aside. */
MUST_USE bool spending_read(struct control *control, const struct claims *claims, uint64_t spent[CLAIMS_MAX],
                            struct error *error);

/* Under fleet_lock(): stores what has been spent, and wakes the calls that wait. Unless `is_tick`, only for
 * those. */
void spending_save(struct control *control, bool is_tick);
/* Reads every account again and takes a new part of it, as when an overlap begins or ends. */
void spending_reconsider(struct control *control);
