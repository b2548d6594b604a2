/*
 * A hash table whose entries live inside its members, so adding cannot fail. Several entries may share a
 * key. A zeroed table is empty.
 */
#pragma once

#include "keygate/base/siphash.h"

struct table_entry {
    struct table_entry *next, **pointed_from;
    struct slice key;
    uint64_t hash;
};

struct table {
    struct table_entry **buckets;
    struct table_entry *only_bucket; /* serves until `buckets` is allocated */
    size_t bucket_count;
    size_t count;
    /* Only the operator chooses the keys that are added, so a cheaper hash will do. Set it while it is empty.
     */
    bool has_trusted_keys;
};

/*
 * Sets the secret under which every table hashes its keys, so that a sandbox cannot choose keys that share a
 * bucket. Call it before any table has an entry, and before any thread starts.
 */
void table_set_seed(const struct siphash_key *random);

/* Adds the entry. The key's bytes are not copied, and must outlive it. */
void table_add(struct table *table, struct table_entry *entry, struct slice key);
/* Does nothing if the entry is in no table. */
void table_remove(struct table *table, struct table_entry *entry);
/* An entry with this key, or NULL. */
struct table_entry *table_find(const struct table *table, struct slice key);
/* The next entry with the same key. */
struct table_entry *table_find_next(const struct table_entry *entry);
/* The entry that follows `after`, the first if that is NULL, or NULL past the last. The order depends on the
 * seed, so nothing that a user sees may depend on it. */
struct table_entry *table_walk(const struct table *table, const struct table_entry *after);
/* Frees the table's own memory; the members are the caller's. */
void table_free(struct table *table);
