#include "keygate/net/pool.h"

#include "keygate/os/clock.h"

enum { POOL_MAX = 1024 };
/* Shorter than most origins wait, so that keygate closes first. */
#define POOL_IDLE (30 * SECOND)

static void add_to_key(struct pool_key *key, const void *bytes, size_t len)
{
    memcpy(key->bytes + key->len, bytes, len);
    key->len += len;
}

void pool_key_set(struct pool_key *key, uint64_t sandbox_id, uint64_t certificate_id,
                  const struct origin *origin, const struct endpoint *endpoint)
{
    key->len = 0;
    key->sandbox_id = sandbox_id;
    key->certificate_id = certificate_id;
    add_to_key(key, &certificate_id, sizeof certificate_id);
    add_to_key(key, &sandbox_id, sizeof sandbox_id);
    add_to_key(key, &endpoint->ip, sizeof endpoint->ip);
    add_to_key(key, &endpoint->port, sizeof endpoint->port);
    add_to_key(key, &origin->port, sizeof origin->port);
    add_to_key(key, origin->tls ? "s" : "p", 1);
    add_to_key(key, origin->host.name, strlen(origin->host.name));
}

void pool_remove(struct pool *pool, struct pooled *pooled)
{
    table_remove(&pool->table, &pooled->entry);
    list_remove(&pooled->link);
}

static struct pooled *oldest(const struct pool *pool)
{
    return CONTAINER_OF(pool->by_age.first, struct pooled, link);
}

static void evict(struct pool *pool, struct pooled *pooled)
{
    pool_remove(pool, pooled);
    pooled->evict(pooled);
}

void pool_put(struct pool *pool, struct pooled *pooled)
{
    pool_remove(pool, pooled);
    pooled->since = clock_steady_roughly();
    table_add(&pool->table, &pooled->entry, pool_key_slice(&pooled->key));
    list_append(&pool->by_age, &pooled->link);
    if (pooled->era != pool->era)
        evict(pool, pooled);
    else if (pool->by_age.count > POOL_MAX)
        evict(pool, oldest(pool));
}

struct pooled *pool_find(const struct pool *pool, const struct pool_key *key)
{
    struct table_entry *entry = table_find(&pool->table, pool_key_slice(key));
    return entry ? CONTAINER_OF(entry, struct pooled, entry) : NULL;
}

void pool_tick(struct pool *pool, millis now)
{
    while (pool->by_age.count > 0 && now - oldest(pool)->since >= POOL_IDLE)
        evict(pool, oldest(pool));
}

void pool_evict_if(struct pool *pool, bool (*has_lapsed)(const struct pool_key *key, void *context),
                   void *context)
{
    LIST_EACH(link, &pool->by_age) {
        struct pooled *pooled = CONTAINER_OF(link, struct pooled, link);
        if (has_lapsed(&pooled->key, context))
            evict(pool, pooled);
    }
}

void pool_clear(struct pool *pool)
{
    while (pool->by_age.count > 0)
        evict(pool, oldest(pool));
    table_free(&pool->table);
    pool->era++;
}
