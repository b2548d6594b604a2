#include "keygate/base/table.h"

#include <stdlib.h>

static struct siphash_key seed;

void table_set_seed(const struct siphash_key *random)
{
    seed = *random;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

static uint64_t hash_trusted(struct slice key)
{
    uint64_t hash = key.len, word;
    for (; key.len >= sizeof word; key = slice_from(key, sizeof word)) {
        memcpy(&word, key.ptr, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; key.len > 0; key.len--)
        word = word << 8 | (unsigned char)key.ptr[key.len - 1];
    return mix(mix(hash, word), 0);
}

static uint64_t hash_of(const struct table *table, struct slice key)
{
    return table->has_trusted_keys ? hash_trusted(key) : siphash(&seed, key);
}

static void insert(struct table *table, struct table_entry *entry)
{
    struct table_entry **bucket =
        table->buckets ? &table->buckets[entry->hash & (table->bucket_count - 1)] : &table->only_bucket;
    entry->next = *bucket;
    entry->pointed_from = bucket;
    if (entry->next)
        entry->next->pointed_from = &entry->next;
    *bucket = entry;
}

static void insert_chain(struct table *table, struct table_entry *chain)
{
    while (chain) {
        struct table_entry *entry = chain;
        chain = chain->next;
        insert(table, entry);
    }
}

/* Without memory the table stays as it is: slower, but right. */
static void grow(struct table *table)
{
    struct table old = *table;
    size_t bucket_count = old.buckets ? old.bucket_count * 2 : 16;
    struct table_entry **buckets = calloc(bucket_count, sizeof(struct table_entry *));
    if (!buckets)
        return;
    table->buckets = buckets;
    table->bucket_count = bucket_count;
    table->only_bucket = NULL;
    insert_chain(table, old.only_bucket);
    for (size_t i = 0; old.buckets && i < old.bucket_count; i++)
        insert_chain(table, old.buckets[i]);
    free(old.buckets);
}

void table_add(struct table *table, struct table_entry *entry, struct slice key)
{
    if (table->count >= table->bucket_count)
        grow(table);
    *entry = (struct table_entry){ .key = key, .hash = hash_of(table, key) };
    insert(table, entry);
    table->count++;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    if (!entry->pointed_from)
        return;
    *entry->pointed_from = entry->next;
    if (entry->next)
        entry->next->pointed_from = entry->pointed_from;
    entry->next = NULL;
    entry->pointed_from = NULL;
    table->count--;
}

static struct table_entry *search(struct table_entry *chain, struct slice key, uint64_t hash)
{
    while (chain && !(chain->hash == hash && slice_equal(chain->key, key)))
        chain = chain->next;
    return chain;
}

struct table_entry *table_find(const struct table *table, struct slice key)
{
    if (table->count == 0)
        return NULL;
    uint64_t hash = hash_of(table, key);
    return search(table->buckets ? table->buckets[hash & (table->bucket_count - 1)] : table->only_bucket, key,
                  hash);
}

struct table_entry *table_find_next(const struct table_entry *entry)
{
    return search(entry->next, entry->key, entry->hash);
}

struct table_entry *table_walk(const struct table *table, const struct table_entry *after)
{
    struct table_entry *next = after ? after->next : table->only_bucket;
    size_t bucket = after ? (after->hash & (table->bucket_count - 1)) + 1 : 0;
    while (!next && bucket < table->bucket_count)
        next = table->buckets[bucket++];
    return next;
}

void table_free(struct table *table)
{
    free(table->buckets);
    *table = (struct table){ 0 };
}
