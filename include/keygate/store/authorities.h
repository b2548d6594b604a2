/* The CAs that nodes share, or that are taking over from one another. */
#pragma once

#include "keygate/store/store.h"

/* A CA. Its certificate and its key are in PEM. */
struct authority_record {
    millis signs_from;
    struct slice certificate, key;
};

/* Visits the CAs in the order in which they sign. `visit` returns false when out of memory. */
MUST_USE bool store_each_authority(struct store *store,
                                   bool (*visit)(void *context, const struct authority_record *record),
                                   void *context, struct error *error);
/* Stores a CA, with its key encrypted. */
void store_put_authority(struct store *store, const struct authority_record *record);
/* Deletes every CA whose `signs_from` is before `from` or after `until`. */
void store_keep_authorities(struct store *store, millis from, millis until);
