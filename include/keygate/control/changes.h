/*
 * Every change of state. Each returns once the change is durable, logged, and in force in every worker. With
 * a shared store, make it under fleet_lock(), and have the other nodes confirm it.
 *
 * A change that grants something happens only if it can be stored and logged. One that takes something away
 * (revoke, pause) is put in force first, and stands even if the store or the log then fails.
 */
#pragma once

#include "keygate/control/control.h"
#include "keygate/control/policy_reading.h"

/* Who asks for a change, and how it went. The caller sets `actor`, and zeroes the rest. */
struct change {
    const char *actor;
    enum change_result {
        CHANGE_DONE,
        CHANGE_INVALID,
        CHANGE_NOT_FOUND,
        CHANGE_REFUSED,
        CHANGE_FAILED
    } result;
    struct error error;   /* unless it is done */
    struct error warning; /* or empty */
    size_t streams_cut;
};

/* Sets a change's result and error. Its value is false, so that it can be returned. */
#define CHANGE_FAIL(change, outcome, ...) ((change)->result = (outcome), FAIL(&(change)->error, __VA_ARGS__))

struct secret_id {
    const char *name, *owner; /* `owner` is empty for a shared secret */
};

/* For a rotation that names no expiry. */
#define EXPIRY_UNCHANGED ((millis)0)

/*
 * A key to be stored. One final line end is dropped from `key`. If the policy names a source, `key` is empty,
 * and the source is read again.
 */
struct new_key {
    struct secret_id id;
    struct slice key;
};

/* Stores all of the keys, or none. There must be at least one, and their names must differ. */
MUST_USE bool change_secrets_add(struct control *control, struct change *change, const struct new_key *keys,
                                 size_t count, millis expires);
/* Replaces a key. With `cut`, streams that were opened with the old key are ended. */
MUST_USE bool change_secret_rotate(struct control *control, struct change *change, struct secret_id id,
                                   struct slice key, millis expires, bool cut);
/* Erases a key, and ends the streams that use it. */
MUST_USE bool change_secret_revoke(struct control *control, struct change *change, struct secret_id id);

struct owner_revoking {
    bool bars;            /* new logins too, until the bar is lifted */
    bool may_have_logins; /* so it is no error if the owner has no secret or sandbox */
};

/* Revokes an owner's secrets, sandboxes, developer tokens and logins, in one change. */
MUST_USE bool change_owner_revoke(struct control *control, struct change *change, const char *owner,
                                  struct owner_revoking how);

/*
 * Creates a sandbox with the name, profile, ttl, ceiling, owner, values, budgets and source in `wanted`. If a
 * live sandbox has all of those already, it succeeds and changes nothing.
 */
MUST_USE bool change_sandbox_create(struct control *control, struct change *change,
                                    const struct sandbox_record *wanted);
/* Makes a live sandbox expire `ttl` from now. */
MUST_USE bool change_sandbox_renew(struct control *control, struct change *change, struct sandbox *sandbox,
                                   millis ttl);
/* Gives a sandbox this budget, in place of its own or its profile's of the same unit and period. */
MUST_USE bool change_sandbox_budget(struct control *control, struct change *change, struct sandbox *sandbox,
                                    const struct budget *budget);
/* Ends a sandbox for good. */
MUST_USE bool change_sandbox_revoke(struct control *control, struct change *change, struct sandbox *sandbox);
/* Takes one credential from one sandbox, for good. */
MUST_USE bool change_sandbox_withdraw(struct control *control, struct change *change, struct sandbox *sandbox,
                                      const char *credential);

/* What `keygate run` tells the server, beyond its sandbox's record. */
struct run_facts {
    bool has_history;        /* its home has files of an earlier run */
    struct slice background; /* see tally_new() */
};

/*
 * Creates the sandbox of a `keygate run`, or restarts the one that an earlier run of that name left. A
 * restarted one may use keys that were revoked and added again, but not those that were withdrawn from it.
 */
MUST_USE bool change_run_begin(struct control *control, struct change *change,
                               const struct sandbox_record *wanted, struct run_facts facts);
/*
 * Attaches a run to its sandbox again, after the server has restarted. The record is not changed, so a
 * sandbox that has expired or been revoked stays so.
 */
MUST_USE bool change_run_rejoin(struct control *control, struct change *change, struct sandbox *sandbox,
                                const struct sandbox_record *as_begun, struct slice background);
/* Accepts the jail's connections on `listener`, which it takes over. They need no login. */
MUST_USE bool change_run_admit(struct control *control, struct change *change, struct sandbox *sandbox,
                               int listener, const struct run_ports *ports);
/* Ends a run's sandbox. Returns its tally, which the caller must free. */
MUST_USE struct tally *change_run_end(struct control *control, struct change *change,
                                      struct sandbox *sandbox);

/* The actor of a pause that no person asked for. */
#define QUARANTINE_ACTOR "quarantine"

/* Pauses or resumes a sandbox. */
MUST_USE bool change_sandbox_pause(struct control *control, struct change *change, struct sandbox *sandbox,
                                   bool paused);
/* Pauses or resumes a credential, or with PAUSE_ALL all traffic. */
MUST_USE bool change_credential_pause(struct control *control, struct change *change, const char *credential,
                                      bool paused);

/*
 * Puts the policy in `reading` in force in a server, and leaves there whichever policy is then unused. Errors
 * and warnings go to `control->diagnostics`. Unless `is_forced`, it refuses a policy that needs a value which
 * a live sandbox lacks.
 */
MUST_USE bool change_reload(struct control *control, struct change *change, struct policy_reading *reading,
                            bool is_forced);
