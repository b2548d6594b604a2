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

/* Set `actor`, zero the rest, and read the rest afterwards. */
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

/* Sets the result and its error. It is false, like FAIL. */
#define CHANGE_FAIL(change, outcome, ...) ((change)->result = (outcome), FAIL(&(change)->error, __VA_ARGS__))

struct secret_id {
    const char *name, *owner; /* the second may be empty */
};

/* For a rotation that names no expiry. */
#define EXPIRY_UNCHANGED ((millis)0)

/* `key` loses one final line end. It is empty where the policy names a source, which is then read anew. */
struct new_key {
    struct secret_id id;
    struct slice key;
};

/* Stores all or none. There is at least one, and their names differ. */
MUST_USE bool change_secrets_add(struct control *control, struct change *change, const struct new_key *keys,
                                 size_t count, millis expires);
MUST_USE bool change_secret_rotate(struct control *control, struct change *change, struct secret_id id,
                                   struct slice key, millis expires, bool cut);
MUST_USE bool change_secret_revoke(struct control *control, struct change *change, struct secret_id id);

/* Revokes all that is an owner's, in one change. */
MUST_USE bool change_owner_revoke(struct control *control, struct change *change, const char *owner);

/* Reads name, profile, ttl, ceiling, owner, values and source from `wanted`. A live sandbox made the same way
 * is left as it is. */
MUST_USE bool change_sandbox_create(struct control *control, struct change *change,
                                    const struct sandbox_record *wanted);
MUST_USE bool change_sandbox_renew(struct control *control, struct change *change, struct sandbox *sandbox,
                                   millis ttl);
MUST_USE bool change_sandbox_revoke(struct control *control, struct change *change, struct sandbox *sandbox);
MUST_USE bool change_sandbox_withdraw(struct control *control, struct change *change, struct sandbox *sandbox,
                                      const char *credential);

/* What a run says of itself, beside its sandbox's record. */
struct run_facts {
    bool has_history;        /* its home has files of an earlier run */
    struct slice background; /* see tally_new() */
};

/*
 * Makes the sandbox of a `keygate run`, or wakes the one that an earlier run of that name left. That one then
 * has the keys that were revoked and added again, but not those that were taken from it by name.
 */
MUST_USE bool change_run_begin(struct control *control, struct change *change,
                               const struct sandbox_record *wanted, struct run_facts facts);
/* For a run that has outlived the last server. It changes nothing in the record, which may have ended
 * meanwhile. */
MUST_USE bool change_run_rejoin(struct control *control, struct change *change, struct sandbox *sandbox,
                                const struct sandbox_record *as_begun, struct slice background);
/* Takes over `listener`. Whoever connects there is this sandbox. */
MUST_USE bool change_run_admit(struct control *control, struct change *change, struct sandbox *sandbox,
                               int listener, const struct run_ports *ports);
/* Returns the run's tally, which is then the caller's. */
MUST_USE struct tally *change_run_end(struct control *control, struct change *change,
                                      struct sandbox *sandbox);

#define QUARANTINE_ACTOR "quarantine"

MUST_USE bool change_sandbox_pause(struct control *control, struct change *change, struct sandbox *sandbox,
                                   bool paused);
/* `credential` may be PAUSE_ALL. */
MUST_USE bool change_credential_pause(struct control *control, struct change *change, const char *credential,
                                      bool paused);

/* For a server. The reading is left with the policy that is not in force. The policy's errors and warnings
 * are left in `control->diagnostics`. Unless it is forced, a policy is refused if a live sandbox lacks a
 * value that it needs. */
MUST_USE bool change_reload(struct control *control, struct change *change, struct policy_reading *reading,
                            bool is_forced);
