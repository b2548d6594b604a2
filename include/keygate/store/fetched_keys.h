/* Tokens that keygate was given by a provider, and must not lose. All are encrypted. */
#pragma once

#include "keygate/keys/capture.h"
#include "keygate/store/fleet.h"

/*
 * A provider may replace a refresh token each time it is used. The newest is kept beside the secret, and
 * stands in for the one in the secret as long as that has this `origin`.
 */
struct digest store_token_origin(const struct store *store, const struct secret *first_token);
/*
 * Reads the newest refresh token that has this origin, or any origin for NULL. `*token` is NULL if there is
 * none.
 */
MUST_USE bool store_get_refresh_token(struct store *store, const char *name, const struct digest *origin,
                                      struct secret **token, struct error *error);
/* Stores the newest refresh token of the secret `name`. */
void store_put_refresh_token(struct store *store, const char *name, const struct digest *origin,
                             const struct secret *token);
/* Erases the secret's refresh token, unless its origin is `spared`, which may be NULL. */
void store_drop_refresh_token(struct store *store, const char *name, const struct digest *spared);

/* How nodes share one minted token, and take turns to get the next. */
struct mint_record {
    char node[NODE_ID_SIZE]; /* that is minting now, or empty */
    struct digest basis;     /* see store_mint_basis() */
    millis asked, expires;
    struct secret *token; /* or NULL */
};

/* A keyed digest that is equal on nodes that would mint the same kind of token. */
struct digest store_mint_basis(const struct store *store, const struct secret *material,
                               const struct digest *settings);
/* Reads the shared record of a minted token. The caller frees the record's token. */
MUST_USE bool store_get_mint(struct store *store, const char *name, struct mint_record *record,
                             struct error *error);
/* Replaces the shared record of a minted token. */
void store_put_mint(struct store *store, const char *name, const struct mint_record *record);

struct capture_record {
    uint64_t sandbox_id;
    char credential[NAME_SIZE];
    unsigned field;
    millis time;
    struct slice token;
};

/*
 * Visits the captured tokens of the sandbox `only`, or of all for 0, oldest first. `visit` returns false when
 * out of memory.
 */
MUST_USE bool store_each_capture(struct store *store, uint64_t only,
                                 bool (*visit)(void *context, const struct capture_record *record),
                                 void *context, struct error *error);
/* Stores a token that was captured for a sandbox. */
void store_put_capture(struct store *store, uint64_t sandbox_id, const struct captured *captured);
/* Erases a token that was captured for a sandbox. */
void store_drop_capture(struct store *store, uint64_t sandbox_id, const struct captured *captured);
