/*
 * The one way out. It is given addresses that the policy has judged, and never a name to resolve, so the
 * address that was checked is the address that is dialled.
 */
#pragma once

#include "keygate/net/resolver.h"
#include "keygate/net/stream.h"
#include "keygate/net/tls.h"

struct route {
    struct endpoint items[ADDRESSES_MAX];
    size_t count;
};

struct dialled {
    struct stream *stream; /* connected, and verified if the origin has TLS; NULL on failure */
    struct endpoint endpoint;
    struct refusal failure;
};

/* Called once, from the loop. The dial is gone by then. */
typedef void dial_done(void *context, const struct dialled *result);

struct dial;

/* Tries the addresses in order, starting the next if one is slow (RFC 8305). NULL if there is no memory. */
MUST_USE struct dial *dial_start(struct loop *loop, const struct tls *tls, const struct origin *origin,
                                 const struct route *route, millis timeout, dial_done *done, void *context);
void dial_cancel(struct dial *dial);
