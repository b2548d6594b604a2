#include "keygate/base/cache.h"

#include <stdlib.h>

struct cached {
    struct table_entry entry;
    struct link link;
    void *value;
    millis from, until;
    char key[];
};

static void drop(struct cache *cache, struct cached *cached)
{
    table_remove(&cache->table, &cached->entry);
    list_remove(&cached->link);
    cache->release(cached->value);
    free(cached);
}

void cache_put(struct cache *cache, struct slice key, void *value, millis now, millis lifetime)
{
    struct table_entry *old = table_find(&cache->table, key);
    if (old)
        drop(cache, CONTAINER_OF(old, struct cached, entry));
    else if (cache->by_use.count >= cache->capacity)
        drop(cache, CONTAINER_OF(cache->by_use.first, struct cached, link));

    struct cached *cached = malloc(sizeof *cached + key.len);
    if (!cached) {
        cache->release(value);
        return;
    }
    *cached = (struct cached){ .value = value, .from = now, .until = now + lifetime };
    memcpy(cached->key, key.ptr, key.len);
    table_add(&cache->table, &cached->entry, (struct slice){ cached->key, key.len });
    list_append(&cache->by_use, &cached->link);
}

void *cache_get(struct cache *cache, struct slice key, millis now)
{
    struct table_entry *entry = table_find(&cache->table, key);
    if (!entry)
        return NULL;
    struct cached *cached = CONTAINER_OF(entry, struct cached, entry);
    if (now < cached->from || now >= cached->until) {
        drop(cache, cached);
        return NULL;
    }
    list_append(&cache->by_use, &cached->link);
    return cached->value;
}

void cache_clear(struct cache *cache)
{
    LIST_EACH(link, &cache->by_use)
        drop(cache, CONTAINER_OF(link, struct cached, link));
    table_free(&cache->table);
}
