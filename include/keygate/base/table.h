/*
 * A hash table whose entries live inside its members, so adding cannot fail. Several entries may share a
 * key. A zeroed table is empty.
 */
#pragma once

#include "keygate/base/slice.h"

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
};

/* The key's bytes must outlive the entry. */
void table_add(struct table *table, struct table_entry *entry, struct slice key);
/* Does nothing if the entry is in no table. */
void table_remove(struct table *table, struct table_entry *entry);
struct table_entry *table_find(const struct table *table, struct slice key);
/* The next entry with the same key. */
struct table_entry *table_find_next(const struct table_entry *entry);
/* Every entry, in no order: the first if `after` is NULL, and NULL past the last. */
struct table_entry *table_walk(const struct table *table, const struct table_entry *after);
/* Frees the table's own memory; the members are the caller's. */
void table_free(struct table *table);
