/* What has been spent under each budget, and what each node of a fleet has set aside for its own calls. */
#pragma once

#include "keygate/store/store.h"

enum { SPENDING_NAME_SIZE = 2 * NAME_SIZE + 48 };

struct spending_record {
    const char *name;
    uint64_t sandbox_id; /* with which the record is forgotten; or 0 */
    int64_t began;       /* names the period that `spent` is of, and only rises */
    uint64_t spent;
    uint64_t held_here, held_elsewhere;
};

/* Visits the record named `only` or, for NULL, each in which the node holds something. */
MUST_USE bool store_each_spending(struct store *store, const char *node_id, const char *only,
                                  void (*visit)(void *context, const struct spending_record *record),
                                  void *context, struct error *error);
/* Stores `began` and `spent`. */
void store_put_spending(struct store *store, const struct spending_record *record);
/* Stores `held_here`. */
void store_put_hold(struct store *store, const char *node_id, const struct spending_record *record);
/* Outside a transaction: gives back all that a node holds. */
MUST_USE bool store_drop_holds(struct store *store, const char *node_id, struct error *error);
