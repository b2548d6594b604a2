/* An exchange's keys: waiting for those that must be fetched or minted, and putting them into the request. */
#pragma once

#include "steps.h"

/* The key that was sent for one credential of the plan. A review compares it with the one that is stored now.
 */
struct key_use {
    uint64_t version; /* plus one; 0 until it is sent */
    const struct stored_secret *secret;
    uint64_t serial; /* its fetcher's, at that time */
    struct fetcher_term term;
};

struct keys {
    struct key_use uses[SWAP_USES_MAX];
    unsigned awaited;         /* how many of the plan's credentials have been gathered */
    unsigned rounds;          /* how often one has lapsed between gathering and sending */
    struct secret *signature; /* for AWS; or NULL */
};

MUST_USE enum step step_gather_keys(struct exchange *exchange);
MUST_USE enum step after_fetching(struct exchange *exchange, struct control_task *done);

/*
 * Whether a fetched key has lapsed since it was gathered, or the connection's certificate since it was
 * chosen, and a new one would let the request go.
 */
bool keys_have_lapsed(struct exchange *exchange, millis now);
/* Gives up the connection to the origin, and waits for the keys again. */
MUST_USE enum step keys_gather_again(struct exchange *exchange);

/* Puts the keys into the request. `swapped->text` needs buffer_free() whatever the outcome. */
MUST_USE struct refusal keys_put(struct exchange *exchange, millis now, struct swapped *swapped);
/* Puts them into a WebSocket message, by that message's own plan. Nothing but these two writes a key. */
MUST_USE struct refusal keys_put_in_message(struct exchange *exchange, millis now, const struct swap *swap,
                                            struct buffer *message);
/* Adds what AWS quotes when it rejects a signature. */
void keys_add_signed_needles(const struct exchange *exchange, struct needles *needles);
/* After a 401: tells each key's fetcher that the key may be dead. */
void keys_doubt(const struct exchange *exchange);
void keys_free(struct exchange *exchange);
