/* A bounded map whose entries lapse. When it is full, the entry that was used longest ago gives way. */
#pragma once

#include "keygate/base/list.h"
#include "keygate/base/table.h"
#include "keygate/base/units.h"

/* Set `capacity` and `release`, and zero the rest. */
struct cache {
    size_t capacity;
    void (*release)(void *value);
    struct table table;
    struct list by_use;
};

/* Takes over `value`, and releases it at once if there is no memory. */
void cache_put(struct cache *cache, struct slice key, void *value, millis now, millis lifetime);
/* NULL if there is none, or `now` is outside its lifetime. The value is valid until the next call. */
void *cache_get(struct cache *cache, struct slice key, millis now);
/* Releases everything. The cache can be used again. */
void cache_clear(struct cache *cache);
