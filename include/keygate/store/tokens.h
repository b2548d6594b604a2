/* Admin tokens in the store, which holds only a keyed fingerprint of each. */
#pragma once

#include "keygate/base/rights.h"
#include "keygate/store/store.h"

struct token_record {
    char name[NAME_SIZE];
    struct digest fingerprint;
    millis created, expires, last_use;
    bool revoked;
    struct rights rights;
};

/* The keyed hash by which the store knows a token. */
struct digest store_token_fingerprint(const struct store *store, struct slice token);

/* Visits the tokens, oldest first. `visit` returns false when out of memory. */
MUST_USE bool store_load_tokens(struct store *store,
                                bool (*visit)(void *context, const struct token_record *record),
                                void *context, struct error *error);
/* Stores a token, in place of any of that name. */
void store_put_token(struct store *store, const struct token_record *record);
/* Stores the token's `last_use`. */
void store_put_token_use(struct store *store, const struct token_record *record);
