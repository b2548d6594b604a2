/*
 * A key that is not sent as it was stored. Its secret is first read, from the store or a source, and taken
 * apart; and for some types a token is then minted with it. The control thread does both, one attempt of each
 * at a time.
 */
#pragma once

#include "keygate/control/tasks.h"
#include "keygate/keys/material.h"
#include "keygate/store/fleet.h"

#include <stdatomic.h>

#define UNAVAILABLE REFUSE(CREDENTIAL_UNAVAILABLE, "its key cannot be obtained at the moment")

struct stored_secret;

struct attempts {
    bool is_under_way;
    unsigned failures;    /* in a row */
    millis due;           /* on the steady clock */
    struct error problem; /* of the last failure */
};

/* Revoking a token at its provider. */
struct recall {
    unsigned calls_open;
    bool awaits_mint; /* whose tokens must be revoked too */
    enum { RECALL_NONE, RECALL_DONE, RECALL_FAILED } outcome;
    struct error problem;
};

#define COMMAND_NEEDS_RESTART \
    "a new or changed 'command:' source needs a restart, since the server can run only those that it started with"

struct fetcher {
    /* Workers read these. Times are the wall clock's. */
    bool is_used;      /* otherwise the rest is idle, and the stored key is what is sent */
    bool is_elsewhere; /* the policy names a source, or its keys are captured */
    struct key_parts parts;
    millis stale_at;               /* a little before a token's expiry */
    uint64_t serial;               /* rises whenever another key is to be sent */
    uint64_t generation;           /* rises with another secret, when all that is under way becomes moot */
    _Atomic millis good_until;     /* the secret's own end, or that of a source's grace */
    _Atomic millis secret_expires; /* as the secret, or its source, last stated it */
    _Atomic millis withdrawn_at;   /* while its source fails, the end of the grace; otherwise NEVER */
    _Atomic millis trusted_until;  /* a 401 is ignored until then, on the steady clock */
    atomic_bool is_doubted, is_failing;
    _Atomic(struct secret *) unsaved; /* a refresh token that the store has yet to take; never read through */

    /* These are the control thread's alone. */
    struct digest settings; /* the credential's fetcher_fingerprint */
    millis grace_end;       /* of the last reading that succeeded, even if that has been dropped since */
    uint64_t revocations;
    struct secret *material;
    struct digest origin, origin_of_unsaved; /* see store_token_origin() */
    struct attempts reading, minting;
    struct fetch *fetch;
    millis asked, minted, renew_at;
    char minter[NODE_ID_SIZE];   /* the node whose turn it is to mint, as the store last had it */
    bool owes_token;             /* to the other nodes, or the end of its turn */
    millis checking_doubt_until; /* on the steady clock; 0 unless a 401 is being followed up */
    struct list waiters;
    struct recall recall;
};

/* How long a stream that was opened with a fetcher's key may go on. */
struct fetcher_term {
    uint64_t generation; /* of the secret; 0 if the key came from no fetcher */
    millis expires;
};

/* Any thread may call these. A key that is not fresh should be waited for, but may be sent if that fails. */
bool fetcher_can_send(const struct fetcher *fetcher, millis now);
bool fetcher_is_fresh(const struct fetcher *fetcher, millis now);
/* For a key that is about to be sent. */
struct fetcher_term fetcher_term_of(const struct fetcher *fetcher);
/*
 * Refuses a stream whose secret has expired, or been withdrawn at its source. Another secret from the source,
 * or another token minted with it, is only a rotation. It keeps `term` up to date.
 */
MUST_USE struct refusal fetcher_check_term(const struct fetcher *fetcher, struct fetcher_term *term,
                                           millis now);
/* An origin has answered 401 to the key with this serial. */
void fetcher_doubt(struct fetcher *fetcher, uint64_t serial);
/* It is done once the key is fresh, or no better one is on its way. */
MUST_USE struct control_task *control_task_to_fetch(struct sandbox *sandbox, struct stored_secret *secret);

/* These two while the workers are suspended, after the policy or one secret has changed. Advance afterwards.
 */
void fetchers_follow_policy(struct control *control);
void fetcher_restart(struct control *control, struct stored_secret *secret);
/* Starts whatever is due. With no server, it reads only what is in the store. */
void fetchers_advance(struct control *control);
void fetcher_advance(struct control *control, struct stored_secret *secret);
/* Ends the reading of every source, and waits for that. */
void fetchers_stop(struct control *control);

/* False if it names a command that this server cannot run. */
bool fetcher_can_read(const struct control *control, const struct sourcing *sourcing);
/* Why the last attempt failed, or NULL. */
const char *fetcher_problem(const struct fetcher *fetcher);
/* "pending", "revoked" or "failed"; or NULL if the provider has not been asked to revoke anything. */
const char *fetcher_recall_name(const struct fetcher *fetcher);
/* As an overlap begins: stores the tokens that this process has, and claims those that it is minting. */
void fetchers_claim_turns(struct control *control);
