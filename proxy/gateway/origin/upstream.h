/* Connections to origins, of either protocol. */
#pragma once

#include "gateway/exchange/exchange.h"

/* What the pool holds. */
struct origin_link {
    struct pooled pooled;
    /*
     * The origin's side for one more exchange, or NULL, and then the link has left the pool. `careful` is for
     * a request that cannot be repeated.
     */
    struct upstream *(*take)(struct origin_link *link, bool careful);
    bool multiplexes;
    bool ready;          /* if it multiplexes: the origin has said how many streams it takes */
    struct list waiting; /* tasks to run once it is ready, or gone */
};

/* Each takes over a connection that has just been dialled, for its first exchange. NULL if there is no
 * memory. */
MUST_USE struct upstream *upstream_h1_adopt(struct gateway *gateway, struct stream *stream,
                                            const struct pool_key *key);
MUST_USE struct upstream *upstream_h2_adopt(struct gateway *gateway, struct stream *stream,
                                            const struct pool_key *key);

/*
 * A request that is given up leaves what was queued of it on its HTTP/2 connection, where no revocation would
 * find it. This resets the connections on which that includes a key, if it has been so since before the time
 * given.
 */
void upstream_h2_discard_orphans(struct gateway *gateway, millis orphaned_before);
