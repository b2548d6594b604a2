/*
 * What model calls have used, added up by sandbox, by owner, by key and by model. It is only shown, and
 * decides nothing. Any thread may add to it. It has a fixed size, since an agent chooses the names of models.
 */
#pragma once

#include "keygate/base/budget.h"
#include "keygate/inspect/usage.h"

enum usage_grouping { BY_SANDBOX, BY_OWNER, BY_CREDENTIAL, BY_MODEL, USAGE_GROUPINGS };

/* "sandbox", "owner", "credential" and "model". */
extern const char *const usage_grouping_names[USAGE_GROUPINGS];

/* Stands for all the names that found no room. Nothing can be called that. */
#define OTHER_NAMES "(other)"

struct usage_sum {
    uint64_t calls;
    uint64_t unpriced, estimated; /* how many of those calls are */
    struct token_usage tokens;
    uint64_t cost; /* of the calls that have a price */
};

void usage_sum_add(struct usage_sum *sum, const struct usage_sum *more);
/* An object. An empty name is null in it. */
json_t *usage_sum_view(const char *name, const struct usage_sum *sum);

struct usage_totals;

/*
 * Keeps `most` names in each grouping. When they are all taken, a new one replaces one that has been idle for
 * `patience`, which may be NEVER. NULL without memory.
 */
MUST_USE struct usage_totals *usage_totals_new(size_t most, millis patience);
void usage_totals_free(struct usage_totals *totals);
/* A name is empty if the call had none. `now` is on the steady clock. */
void usage_totals_add(struct usage_totals *totals, const char *const names[USAGE_GROUPINGS],
                      const struct usage_sum *sum, millis now);

typedef void usage_visitor(void *context, const char *name, const struct usage_sum *sum);
/* Visits one grouping's names, under the lock. */
void usage_totals_each(struct usage_totals *totals, enum usage_grouping grouping, usage_visitor *visit,
                       void *context);
/* An object with an array of sums for each grouping. */
json_t *usage_totals_view(struct usage_totals *totals);
