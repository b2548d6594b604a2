/*
 * One worker's connections to origins that can take another request. They are filed by sandbox, client
 * certificate, origin and address. So no two sandboxes ever share one, nor do requests that differ in what
 * they present.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/base/name.h"
#include "keygate/base/table.h"
#include "keygate/base/units.h"
#include "keygate/http/host.h"

struct pool_key {
    char bytes[2 * sizeof(uint64_t) + sizeof(struct endpoint) + sizeof(uint16_t) + 1 + HOST_SIZE];
    size_t len;
    uint64_t sandbox_id;
    uint64_t certificate_id;    /* of the client certificate that the connection presents, or 0 */
    char credential[NAME_SIZE]; /* that the certificate belongs to; the caller fills it in */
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

void pool_key_set(struct pool_key *key, uint64_t sandbox_id, uint64_t certificate_id,
                  const struct origin *origin, const struct endpoint *endpoint);

/* Adds a connection. That may evict the oldest, or this one. */
void pool_put(struct pool *pool, struct pooled *pooled);
/* The connection that was put last, or NULL. It stays in the pool. */
struct pooled *pool_find(const struct pool *pool, const struct pool_key *key);
/* Takes a connection out, without closing it. Does nothing if it is not in the pool. */
void pool_remove(struct pool *pool, struct pooled *pooled);
/* Evicts connections that have waited too long. */
void pool_tick(struct pool *pool, millis now);
/* Evicts those of which `has_lapsed` says so. */
void pool_evict_if(struct pool *pool, bool (*has_lapsed)(const struct pool_key *key, void *context),
                   void *context);
/* Evicts all, and those now in use when they come back: they were verified against roots that may be gone. */
void pool_clear(struct pool *pool);
