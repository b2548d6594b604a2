/*
 * The counts behind `rate`, `max_uses` and `quarantine`. Workers share them under one lock, which only a
 * request that meets a limit takes. They go by name, so they outlast a reload. Times are on the steady clock.
 */
#pragma once

#include "keygate/policy/rule.h"
#include "keygate/store/store.h"

#define OVER_MAX_USES REFUSE(USES_EXHAUSTED, "this sandbox has had all of the rule's max_uses")

struct meters;
struct sandbox;

/* NULL on failure, with errno set. */
MUST_USE struct meters *meters_new(void);
void meters_free(struct meters *meters);

/* What one request would use up. */
struct bill {
    uint64_t sandbox_id;
    const struct rule *rule; /* or NULL */
    struct credentials credentials;
};

struct receipt {
    struct use *use;    /* of `max_uses`, if it took one */
    millis retry_after; /* with RATE_LIMITED */
};

/* Whether every limit has room. Nothing is counted. */
MUST_USE struct refusal meters_quote(struct meters *meters, const struct bill *bill, millis now,
                                     struct receipt *receipt);
/* Counts the request against all of its limits, or against none. */
MUST_USE struct refusal meters_charge(struct meters *meters, const struct bill *bill, millis now,
                                      struct receipt *receipt);

enum use_state { USE_UNSTORED, USE_STORED, USE_LOST, USE_OUTRUN /* other nodes have had the last */ };

/* A request may be sent only once its use is stored. */
enum use_state meters_use_state(struct meters *meters, const struct receipt *receipt);
/* Gives back the use of a request that was never sent, and empties the receipt. */
void meters_refund(struct meters *meters, struct receipt *receipt);
/* Empties the receipt. The use stays spent. */
void meters_release(struct meters *meters, struct receipt *receipt);
/* How much of a rule's `max_uses` the sandbox has had. */
uint64_t meters_uses(struct meters *meters, uint64_t sandbox_id, const char *rule);

/*
 * Counts one replay of an entry of a rule's `mock_har`, and returns the number of earlier ones. The count is
 * not stored.
 */
uint64_t meters_count_replay(struct meters *meters, uint64_t sandbox_id, const char *rule, size_t entry);

/* True if this denial is the one that reaches `limit`. The count then starts again. */
bool meters_count_denial(struct meters *meters, struct sandbox *sandbox, uint64_t sandbox_id,
                         struct rate limit, millis now);

/*
 * A descriptor that is readable when the control thread has work: uses to save, an offender or a control
 * task.
 */
int meters_bell(const struct meters *meters);
/*
 * Stores the uses that have changed. It resets meters_bell(), so call it before the other work. False if the
 * store failed.
 */
MUST_USE bool meters_save(struct meters *meters, struct store *store, struct error *error);
/* The next sandbox whose denials have reached their limit, or NULL. The caller must release it. */
struct sandbox *meters_take_offender(struct meters *meters);

/* Sets a count of uses to what the store has. False without memory. */
MUST_USE bool meters_restore(struct meters *meters, uint64_t sandbox_id, const char *rule, uint64_t uses);
/* Forgets the counts of the sandboxes that are not known. */
void meters_forget(struct meters *meters, bool (*is_known)(void *context, uint64_t sandbox_id),
                   void *context);
/* Forgets rates that have nothing left in their period. */
void meters_sweep(struct meters *meters, millis now);
