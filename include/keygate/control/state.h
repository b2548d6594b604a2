/*
 * Everything that a request is judged against, in memory. Workers read it freely and write only its atomic
 * counters. The control thread changes it while the workers is held. While workers run, it never frees a
 * secret's entry, nor a sandbox that anything can still reach, so an exchange can keep pointers to those.
 */
#pragma once

#include "keygate/base/ledger.h"
#include "keygate/control/expiry.h"
#include "keygate/control/fetcher.h"
#include "keygate/control/log_space.h"
#include "keygate/control/meters.h"
#include "keygate/control/pulse.h"
#include "keygate/control/tally.h"
#include "keygate/control/tasks.h"
#include "keygate/net/geo.h"
#include "keygate/net/tls.h"
#include "keygate/os/clock.h"
#include "keygate/policy/decide.h"
#include "keygate/store/history.h"
#include "keygate/store/items.h"

#include <stdatomic.h>

struct stored_secret {
    struct table_entry entry;
    struct link link;
    struct secret_record record;
    struct secret_label label;
    struct list retired;
    _Atomic millis last_use;
    struct fetcher fetcher;
    struct expiry_seen expiry_seen;
    bool is_revoked_here_alone; /* since the store failed */
    bool is_unstored;           /* the policy has brought it into being, and the store has yet to hear */
};

static inline bool secret_is_revoked(const struct stored_secret *secret)
{
    return !secret->record.key && !secret->record.is_sourced;
}

/* A key that was replaced or revoked. An origin may still echo it, so it is masked for a while more. */
struct retired_key {
    struct link link, secret_link;
    struct secret *key;
    millis until; /* since boot */
};

/* A credential's name, in a list of paused or withdrawn ones. */
struct named_link {
    struct link link;
    char name[NAME_SIZE];
};

/* How many notifications of one kind a sandbox has caused this minute. */
struct telling {
    millis until;
    unsigned count;
};

struct sandbox {
    struct table_entry by_name, by_code, by_id;
    struct link link, source_link, capturing_link, unstored_link;
    struct sandbox_record record; /* its usage is as last saved */
    char *values;                 /* what the record's point to */
    struct identity identity;
    struct minted token;
    struct list withdrawn, grants, captured;
    struct tally *tally; /* while a `keygate run` holds it */

    atomic_uint connections, streams, origin_slots, queries;
    struct account account;
    struct known_ids *_Atomic known_ids; /* NULL until a response has had some */
    struct holding known_ids_holding;
    struct log_share log_share;
    _Atomic uint64_t held_bytes; /* of bodies in memory */
    _Atomic uint64_t allowed, denied;
    _Atomic millis last_use;
    atomic_bool is_quarantined; /* from the denial that earns it until the control thread has paused it */
    atomic_bool unsaved;
    struct sandbox *next_unsaved;

    atomic_uint marks, stored_marks; /* the second are durable, and in force on every node */
    atomic_uint marks_posted;        /* by requests that did not wait for them */
    struct mark *causes[MARKS];
    atomic_uint look_ups, alarms_posted; /* control tasks that the control thread has yet to take */
    _Atomic uint64_t recorded_bytes, dropped_recordings;

    /* These are the control thread's alone. */
    struct list items;
    uint64_t items_filed;
    struct telling told_of_items, told_of_alarms;
    uint64_t recordings_at_stake; /* those that count as dropped if the open transaction fails */
    bool needs_trim, is_accounted_for;
    unsigned saved_marks;
    millis forgotten; /* since boot */
};

struct state {
    struct policy *policy; /* NULL only when no server runs and the file is invalid */
    struct tls *tls;
    struct secret *parent_login;
    struct geo *geo;
    struct meters *meters;
    struct task_queues task_queues;
    struct ledger ledger;
    struct log_space log_space;
    struct {
        millis *items;
        size_t count;
    } final_untils;       /* times of rules' `until` that had passed before the clock was set back */
    struct sandbox *own;  /* stands for keygate in its own calls, and is in no list */
    millis next_id_sweep; /* on the clock since boot */
    uint64_t policy_era;  /* rises with each reload */
    uint64_t key_era;     /* and this whenever a key comes or goes */
    struct endpoints listeners;
    struct endpoint admin_listener; /* port 0 while there is none */
    struct origin console;          /* the same, as a browser reaches it */
    bool draining;
    _Atomic millis lease_until; /* since boot; NEVER unless the store is shared */
    struct pulse pulse;

    struct list secrets, sandboxes;
    struct list by_source; /* sandboxes that are known by their address, oldest first */
    struct list forgotten; /* in no table any more, and soon to be freed */
    struct list unstored;  /* those with a pause or revocation that the store has yet to take */
    struct list capturing; /* those that have captured tokens */
    struct table secrets_by_name, sandboxes_by_name, sandboxes_by_code, sandboxes_by_id;
    struct list paused;
    struct list stopgaps;              /* which the control thread may not read: see stopgap.h */
    struct list retired;               /* oldest first */
    uint64_t last_serial;              /* of any sandbox */
    _Atomic(struct sandbox *) unsaved; /* a stack of those whose usage has changed */
};

/* Whether it is known to lack no change for which another node has stopped waiting. */
static inline bool state_has_lease(const struct state *state)
{
    millis until = state->lease_until;
    return until == NEVER || clock_since_boot() < until;
}

MUST_USE bool state_init(struct state *state, struct error *error);
void state_free(struct state *state);
/* Puts a policy in force, which may be NULL. The old one is the caller's. */
void state_set_policy(struct state *state, struct policy *policy);
bool state_until_is_final(const struct state *state, millis until);

/* Making is apart from adding, which cannot fail: so a change is never durable but out of force. */
MUST_USE struct sandbox *sandbox_new(const struct sandbox_record *record);
void sandbox_free(struct sandbox *sandbox);
void state_add_sandbox(struct state *state, struct sandbox *sandbox);
/* Gives it a new record of the same id. Without memory for new values it has none, and so is denied. */
void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_record *record);
/* After that, if the record is of a new run. */
void state_note_serial(struct state *state, const struct sandbox *sandbox);
/* Adds to its counts what the store has and it has not. */
void sandbox_take_usage(struct sandbox *sandbox, const struct usage *stored);
/* For one that the store no longer has. The second frees those that have been unreachable for a while. */
void state_forget_sandbox(struct state *state, struct sandbox *sandbox);
void state_free_forgotten(struct state *state, millis now);
MUST_USE struct stored_secret *stored_secret_new(const char *name, const char *owner);
void state_add_secret(struct state *state, struct stored_secret *secret);
MUST_USE struct named_link *named_link_new(const char *name);
struct named_link *named_link_find(const struct list *list, const char *name);
void named_links_free(struct list *list);

/* Each gives NULL if there is none. By name, it is the newest sandbox of that name. */
struct stored_secret *state_secret(const struct state *state, const char *label);
/* The one that this sandbox would use for the credential: its owner's, if the policy says `per_owner`. */
struct stored_secret *state_secret_for(const struct state *state, const struct sandbox *sandbox,
                                       const char *credential);
struct sandbox *state_sandbox(const struct state *state, const char *name);
struct sandbox *state_sandbox_by_code(const struct state *state, struct slice minted);

struct sandbox *state_sandbox_by_id(const struct state *state, uint64_t id);

struct console_url {
    char text[sizeof "https://[]:65535" + HOST_SIZE];
};

/* Where a browser finds the console, with no final slash. Empty while no port is open. */
struct console_url console_url(const struct state *state);

/* All of a secret's that an origin could echo. `secret` may be NULL. */
struct held_keys {
    const struct secret *items[KEY_PARTS + 1];
    size_t count;
};

struct held_keys secret_keys(const struct stored_secret *secret);
/* Overwrites those with asterisks, and says whether there was one. */
bool secret_mask_keys(const struct stored_secret *secret, char *text, size_t len);
/* Whether `text` has one of those, which it then loses, or a part of the secret's private key. */
bool secret_is_in(const struct stored_secret *secret, struct buffer *text);
/* Masks every key that is held, or lately was. The second leaves out those of other owners than this. */
bool state_mask_keys(const struct state *state, char *text, size_t len);
bool state_mask_keys_of(const struct state *state, const char *owner, char *text, size_t len);

/* Each takes over `key`, which may be NULL. The last two retire the one that it replaces. */
void state_retire(struct state *state, struct stored_secret *secret, struct secret *key);
void state_replace_key(struct state *state, struct stored_secret *secret, struct secret *key);
void state_replace_part(struct state *state, struct stored_secret *secret, enum key_part part,
                        struct secret *key);
/* Whether the oldest retired key's time is up; and dropping all whose time is. */
bool state_has_stale_keys(const struct state *state, millis now);
void state_drop_stale_keys(struct state *state, millis now);

/* Any thread may call it. */
void state_count_request(struct state *state, struct sandbox *sandbox, bool allowed, millis now);

/* Where the proxy listens, or would. It needs a policy. */
static inline struct endpoints state_listeners(const struct state *state)
{
    return state->listeners.count > 0 ? state->listeners : state->policy->settings.listen;
}
