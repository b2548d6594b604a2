/*
 * Everything that a request is judged against, in memory. Workers read it freely, and write only its atomic
 * counters. The control thread changes it while the workers are suspended. While workers run, a stored_secret
 * is never freed, so an exchange can keep a pointer to one. For sandboxes, see sandbox.h.
 */
#pragma once

#include "keygate/base/ledger.h"
#include "keygate/control/expiry.h"
#include "keygate/control/fetcher.h"
#include "keygate/control/log_space.h"
#include "keygate/control/meters.h"
#include "keygate/control/pulse.h"
#include "keygate/control/sandbox.h"
#include "keygate/control/spending.h"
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
    bool is_revoked_here_alone; /* the store failed to record the revocation */
    bool is_unstored;           /* it was made for a credential of the policy, and is not in the store yet */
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

struct state {
    struct policy *policy; /* NULL only when no server runs and the file is invalid */
    struct tls *tls;
    struct secret *parent_login;
    struct geo *geo;
    struct meters *meters;
    struct spending *spending;
    struct usage_totals *usage_totals; /* since this node started */
    struct usage_formats usage_formats;
    struct arena arena; /* for those */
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
    uint64_t key_era;     /* rises whenever a key is added or dropped */
    struct endpoints listeners;
    struct endpoint admin_listener; /* port 0 while there is none */
    struct origin console;          /* the same, as a browser reaches it */
    bool draining;
    bool has_successor;         /* while draining: a newer process will serve the clients that leave */
    bool is_retired;            /* a newer process takes the new connections */
    _Atomic millis lease_until; /* since boot; NEVER unless the store is shared */
    struct pulse pulse;

    struct list secrets, sandboxes;
    struct list by_source; /* sandboxes that are known by their address, oldest first */
    struct list forgotten; /* sandboxes that are in no table any more, and soon to be freed */
    struct list unstored;  /* sandboxes whose pause or revocation is not in the store yet */
    struct list capturing; /* sandboxes that have captured tokens */
    struct table secrets_by_name, sandboxes_by_name, sandboxes_by_code, sandboxes_by_id;
    struct list paused;
    struct list stopgaps;              /* the admin thread writes it, so only workers may read it */
    struct list retired;               /* oldest first */
    uint64_t last_serial;              /* of any sandbox */
    _Atomic(struct sandbox *) unsaved; /* a stack of the sandboxes whose usage has changed */
};

/*
 * Whether this node may serve. Once its lease has run out, other nodes no longer wait for it to apply a
 * revocation.
 */
static inline bool state_has_lease(const struct state *state)
{
    millis until = state->lease_until;
    return until == NEVER || clock_since_boot() < until;
}

MUST_USE bool state_init(struct state *state, struct error *error);
void state_free(struct state *state);
/* Puts a policy in force, which may be NULL. The caller must free the old one. */
void state_set_policy(struct state *state, struct policy *policy);
/* Whether a rule's `until` had passed before the clock was set back, so that it stays passed. */
bool state_until_is_final(const struct state *state, millis until);

/* Takes over a sandbox from sandbox_new(). It cannot fail, so a change is never stored but not in force. */
void state_add_sandbox(struct state *state, struct sandbox *sandbox);
/* Call it after sandbox_adopt(), if the record may be of a new run. */
void state_note_serial(struct state *state, const struct sandbox *sandbox);
/* Notes whether the store has yet to take the sandbox's pause or revocation. */
void state_set_unstored(struct state *state, struct sandbox *sandbox, bool is_unstored);
/* Revokes a sandbox that the store no longer has, and takes it out of the tables. */
void state_forget_sandbox(struct state *state, struct sandbox *sandbox);
/* Frees the forgotten sandboxes to which nothing refers any more. `now` is on the clock since boot. */
void state_free_forgotten(struct state *state, millis now);
/* A secret with no key, in no table yet. NULL without memory, or if a name is too long. */
MUST_USE struct stored_secret *stored_secret_new(const char *name, const char *owner);
/* Takes over a secret from stored_secret_new(). */
void state_add_secret(struct state *state, struct stored_secret *secret);

/* The secret with this label, or NULL. */
struct stored_secret *state_secret(const struct state *state, const char *label);
/* The secret that the sandbox would use for a credential, or NULL. With `per_owner`, it is its owner's. */
struct stored_secret *state_secret_for(const struct state *state, const struct sandbox *sandbox,
                                       const char *credential);
/* The newest sandbox of this name, or NULL. */
struct sandbox *state_sandbox(const struct state *state, const char *name);
/* The sandbox whose code begins this token or placeholder, or NULL. */
struct sandbox *state_sandbox_by_code(const struct state *state, struct slice minted);

/* The sandbox with this id in the store, or NULL. */
struct sandbox *state_sandbox_by_id(const struct state *state, uint64_t id);

struct console_url {
    char text[sizeof "https://[]:65535" + HOST_SIZE];
};

/* Where a browser finds the console, with no final slash. Empty while no port is open. */
struct console_url console_url(const struct state *state);

/* The keys of one secret that an origin could echo. */
struct held_keys {
    const struct secret *items[KEY_PARTS + 1];
    size_t count;
};

/* Lists a secret's present keys. `secret` may be NULL. */
struct held_keys secret_keys(const struct stored_secret *secret);
/* Overwrites the secret's present keys in `text` with asterisks. True if there was one. */
bool secret_mask_keys(const struct stored_secret *secret, char *text, size_t len);
/* Whether `text` has one of the secret's present keys, which is then masked, or a part of its private key. */
bool secret_is_in(const struct stored_secret *secret, struct buffer *text);
/*
 * Masks the present and retired keys that are shared or are `owner`'s. True if there was one. A developer can
 * store any text as a key, so use NO_OWNER for what an approver must be able to read.
 */
#define NO_OWNER ""
bool state_mask_keys(const struct state *state, const char *owner, char *text, size_t len);

/* Takes over a key that is no longer used, and goes on masking it for a day. `key` may be NULL. */
void state_retire(struct state *state, struct stored_secret *secret, struct secret *key);
/* Takes over `key`, which may be NULL, as the secret's stored key, and retires the old one. */
void state_replace_key(struct state *state, struct stored_secret *secret, struct secret *key);
/* Takes over `key`, which may be NULL, as one of the fetcher's parts, and retires the old one. */
void state_replace_part(struct state *state, struct stored_secret *secret, enum key_part part,
                        struct secret *key);
/* The same for a client certificate, which may be NULL. The old one is freed, since no origin can echo its
 * key. */
void state_replace_certificate(struct state *state, struct stored_secret *secret,
                               struct client_certificate *certificate);
/* Whether any retired key need no longer be masked. `now` is on the clock since boot. */
bool state_has_stale_keys(const struct state *state, millis now);
/* Frees the retired keys that need no longer be masked. */
void state_drop_stale_keys(struct state *state, millis now);

/* Where the proxy listens, or would. It needs a policy. */
static inline struct endpoints state_listeners(const struct state *state)
{
    return state->listeners.count > 0 ? state->listeners : state->policy->settings.listen;
}
