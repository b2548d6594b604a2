/*
 * One worker's connections to origins that can take another request. They are filed by sandbox, origin and
 * address, so no two sandboxes ever share one.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/base/table.h"
#include "keygate/base/units.h"
#include "keygate/http/host.h"

struct pool_key {
    char bytes[sizeof(uint64_t) + sizeof(struct endpoint) + sizeof(uint16_t) + 1 + HOST_SIZE];
    size_t len;
};

static inline struct slice pool_key_slice(const struct pool_key *key)
{
    return (struct slice){ key->bytes, key->len };
}

struct pooled {
    struct table_entry entry;
    struct link link;
    struct pool_key key;
    uint64_t era; /* the pool's, when the connection was made */
    millis since;
    void (*evict)(struct pooled *pooled); /* closes it; it is out of the pool by then */
};

/* A zeroed pool is empty. */
struct pool {
    struct table table;
    struct list by_age;
    uint64_t era;
};

void pool_key_set(struct pool_key *key, uint64_t sandbox_id, const struct origin *origin,
                  const struct endpoint *endpoint);

/* Adds a connection. That may evict the oldest, or this one. */
void pool_put(struct pool *pool, struct pooled *pooled);
/* The connection that was put last, or NULL. It stays in the pool. */
struct pooled *pool_find(const struct pool *pool, const struct pool_key *key);
/* Takes a connection out, without closing it. Does nothing if it is not in the pool. */
void pool_remove(struct pool *pool, struct pooled *pooled);
/* Evicts connections that have waited too long. */
void pool_tick(struct pool *pool, millis now);
/* Evicts all, and those now in use when they come back: they were verified against roots that may be gone. */
void pool_clear(struct pool *pool);
