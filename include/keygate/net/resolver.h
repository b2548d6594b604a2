/* One worker's asynchronous DNS, with a cache that honours TTLs. Lookups of one name share a query. */
#pragma once

#include "keygate/net/loop.h"
#include "keygate/policy/policy.h"

#include <stdatomic.h>

enum { ADDRESSES_MAX = PIN_ADDRESSES_MAX };

/* IPv4 and IPv6 take turns, so that a dead family costs one attempt. */
struct addresses {
    struct ip items[ADDRESSES_MAX];
    size_t count;
};

struct lookup {
    struct link link;
    /* Called from the loop, never from inside resolver_start(). No addresses means failure. */
    void (*done)(struct lookup *lookup, const struct addresses *addresses);
};

struct resolver;

MUST_USE struct resolver *resolver_new(struct loop *loop);
/* All lookups must have ended or been cancelled. */
void resolver_free(struct resolver *resolver);
/*
 * Sets the name servers; none means the system's. If they have changed, running lookups fail and the cache is
 * emptied.
 */
void resolver_configure(struct resolver *resolver, struct endpoints servers);
/* Call a few times a second: it drives retries and timeouts. */
void resolver_tick(struct resolver *resolver);

/* The cached addresses of a name, or NULL if it must be looked up. */
const struct addresses *resolver_cached(struct resolver *resolver, const char *name);
/*
 * Starts a lookup. A new query is counted in `*quota` until it ends, even if the lookup is cancelled, and is
 * refused if the count has reached 1024. `quota` may be NULL.
 */
MUST_USE bool resolver_start(struct resolver *resolver, const char *name, atomic_uint *quota,
                             struct lookup *lookup);
/* Does nothing if the lookup is not running. */
void lookup_cancel(struct lookup *lookup);
