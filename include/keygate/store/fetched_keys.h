/* Tokens that keygate was given by a provider, and must not lose. All are encrypted. */
#pragma once

#include "keygate/keys/capture.h"
#include "keygate/store/fleet.h"

/*
 * A provider may replace a refresh token each time it is used. The newest is kept beside the secret, and
 * stands in for the one in the secret as long as that has this `origin`.
 */
struct digest store_token_origin(const struct store *store, const struct secret *first_token);
/* `*token` is NULL if there is none. With no origin, any will do. */
MUST_USE bool store_get_refresh_token(struct store *store, const char *name, const struct digest *origin,
                                      struct secret **token, struct error *error);
void store_put_refresh_token(struct store *store, const char *name, const struct digest *origin,
                             const struct secret *token);
/* Unless it has this origin, which may be NULL. */
void store_drop_refresh_token(struct store *store, const char *name, const struct digest *spared);

/* How nodes share one minted token, and take turns to get the next. */
struct mint_record {
    char node[NODE_ID_SIZE]; /* that is minting now, or empty */
    struct digest basis;     /* see store_mint_basis() */
    millis asked, expires;
    struct secret *token; /* or NULL */
};

/* The same on nodes that would mint the same kind of token. */
struct digest store_mint_basis(const struct store *store, const struct secret *material,
                               const struct digest *settings);
/* The token is the caller's. */
MUST_USE bool store_get_mint(struct store *store, const char *name, struct mint_record *record,
                             struct error *error);
void store_put_mint(struct store *store, const char *name, const struct mint_record *record);

struct capture_record {
    uint64_t sandbox_id;
    char credential[NAME_SIZE];
    unsigned field;
    millis time;
    struct slice token;
};

/* Oldest first. `visit` is false without memory. */
MUST_USE bool store_each_capture(struct store *store, uint64_t only,
                                 bool (*visit)(void *context, const struct capture_record *record),
                                 void *context, struct error *error);
void store_put_capture(struct store *store, uint64_t sandbox_id, const struct captured *captured);
void store_drop_capture(struct store *store, uint64_t sandbox_id, const struct captured *captured);
