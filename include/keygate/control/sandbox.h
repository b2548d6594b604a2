/*
 * One sandbox in memory. Each part has one file that writes it, which is named beside it.
 *
 * The state owns every sandbox, and only the control thread frees one, some time after the store has dropped
 * it. Whatever keeps a pointer to it beyond one turn of a loop must hold a reference, or have memory or a
 * socket on its account. Exchanges and streams do the second, so a request need not touch the count.
 */
#pragma once

#include "keygate/base/ledger.h"
#include "keygate/base/table.h"
#include "keygate/control/log_space.h"
#include "keygate/control/named_link.h"
#include "keygate/control/sandbox_ids.h"
#include "keygate/control/sandbox_inbox.h"
#include "keygate/control/sandbox_load.h"
#include "keygate/control/sandbox_marks.h"
#include "keygate/control/sandbox_notifications.h"
#include "keygate/control/sandbox_recordings.h"
#include "keygate/control/sandbox_secrets.h"
#include "keygate/control/sandbox_usage.h"
#include "keygate/control/tally.h"
#include "keygate/policy/decide.h"

/* Where the state files a sandbox. */
struct sandbox_index {
    struct table_entry by_name, by_code, by_id;
    struct link by_source, unstored; /* in the state's lists of those names */
    millis forgotten_at;             /* since boot */
};

struct sandbox {
    /* Who it is: sandbox.c. */
    struct sandbox_record record; /* its `usage` is what the store has */
    char *values;                 /* the memory behind `record.values` */
    struct identity identity;
    struct minted token;
    _Atomic millis lease_until; /* of a remote run; a renewal need not suspend the workers */
    atomic_uint references;
    atomic_bool is_quarantined; /* from the denial that earns it until the control thread has paused it */

    struct link link;           /* state.c: in `sandboxes` or `forgotten` */
    struct sandbox_index index; /* state.c */
    bool is_seen_in_store;      /* fleet/follow.c, while it compares memory with the store */

    /* What it may use. These change only while the workers are suspended. */
    struct list withdrawn;      /* sandbox.c: credentials that were taken from it */
    struct list grants;         /* approvals/grants.c */
    struct list captured;       /* credentials/captures.c: its captured tokens */
    struct link capturing_link; /* credentials/captures.c: in the state's `capturing` */
    struct tally *tally;        /* runs.c: NULL unless a `keygate run` is attached to this node */

    /* What it has done, and is doing. */
    struct account account;                     /* base/ledger.c */
    struct log_share log_share;                 /* log_space.c */
    struct sandbox_load load;                   /* sandbox_load.c */
    struct sandbox_usage usage;                 /* sandbox_usage.c */
    struct sandbox_ids ids;                     /* sandbox_ids.c */
    struct sandbox_secrets secrets;             /* sandbox_secrets.c */
    struct sandbox_marks marks;                 /* approvals/marks.c */
    struct sandbox_inbox inbox;                 /* approvals/inbox.c */
    struct sandbox_notifications notifications; /* approvals/notify.c */
    struct sandbox_recordings recordings;       /* recordings.c */
};

/* A sandbox that is in no table yet. NULL without memory. */
MUST_USE struct sandbox *sandbox_new(const struct sandbox_record *record);
/* For the state, or for a sandbox that was never added to it. `sandbox` may be NULL. */
void sandbox_free(struct sandbox *sandbox);

/* Takes a reference, which keeps the sandbox from being freed. Any thread may. `sandbox` may be NULL. */
void sandbox_hold(struct sandbox *sandbox);
/* Gives a reference back. It never frees: the control thread does that later. `sandbox` may be NULL. */
void sandbox_release(struct sandbox *sandbox);
/* Whether anything holds a reference, or has memory or a socket on its account. */
bool sandbox_is_referenced(const struct sandbox *sandbox);

/* Gives it a new record of the same id. Without memory for new values it has none, and so is denied. */
void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_record *record);
/* Moves the end of a remote run's lease, in memory. */
void sandbox_set_lease(struct sandbox *sandbox, millis until);
/* The login of its present remote run. The next run of its name has another. */
struct minted sandbox_run_login(const struct sandbox *sandbox);
/* Revokes it in memory, and does not tell the store. */
void sandbox_set_revoked(struct sandbox *sandbox);
/* Takes a credential from it, in memory. It takes over `credential`. */
void sandbox_withdraw(struct sandbox *sandbox, struct named_link *credential);
/* Refuses its requests until a pause is adopted. False if it was quarantined already. Any worker may call it.
 */
bool sandbox_quarantine(struct sandbox *sandbox);
