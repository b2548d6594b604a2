/* Getting the origin's side of an exchange. */
#pragma once

#include "exchange.h"

/* Takes over a connection that has just been dialled. NULL if there is no memory. */
MUST_USE struct upstream *upstream_adopt(struct gateway *gateway, struct stream *stream,
                                         const struct pool_key *key);

/* One from the pool, or NULL. `careful` asks the kernel if it is still open, for a request that cannot be
 * repeated. */
MUST_USE struct upstream *upstream_reuse(struct gateway *gateway, const struct pool_key *key, bool careful);
