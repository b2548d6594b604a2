/* Where the store is, and the key that opens it. */
#pragma once

#include "keygate/os/home.h"
#include "keygate/policy/policy.h"

struct store_place {
    const struct home *home;
    struct store_settings settings;
    struct policy *remembered; /* what those point into, if not the caller's policy; or NULL */
};

/*
 * Finds the store that the policy names. If `policy` is NULL because it is invalid, this uses what
 * store_place_remember() saved, so that a revocation cannot go to another store. Call store_place_free()
 * whatever the outcome.
 */
MUST_USE bool store_place_find(struct store_place *place, const struct home *home,
                               const struct policy *policy, struct error *error);
/* Frees what store_place_find() loaded. */
void store_place_free(struct store_place *place);
/* Saves the place in the state folder, for when the policy is invalid. The caller holds the home's lock. */
MUST_USE bool store_place_remember(const struct store_place *place, struct error *error);

/* Reads the master key from wherever the settings say that it is. */
MUST_USE bool master_key_read(const struct store_place *place, struct digest *key, struct error *error);
/* Decodes a master key from its text. `name` is for the error. */
MUST_USE bool master_key_parse(struct slice text, const char *name, struct digest *key, struct error *error);
/* Reads a master key from a file. */
MUST_USE bool master_key_read_file(const char *path, struct digest *key, struct error *error);
/* Writes a new key, in base64 after `prefix`. */
MUST_USE bool key_file_create(const char *path, const char *prefix, struct digest *key, struct error *error);
