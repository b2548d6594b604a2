/*
 * The one way out. It is given addresses that the policy has judged, and resolves no origin's name, so the
 * address that was checked is the address that is dialled, or that the parent proxy is asked for.
 */
#pragma once

#include "keygate/base/secret.h"
#include "keygate/net/resolver.h"
#include "keygate/net/stream.h"
#include "keygate/net/tls.h"

/* With `parent_resolves`, a name's route is one endpoint whose port is 0. */
struct route {
    struct endpoint items[ADDRESSES_MAX];
    size_t count;
};

/* The route that [hosts] gives an origin. */
void route_from_pin(const struct pin *pin, const struct origin *origin, struct route *route);
/* The route to a port of this machine. */
void route_to_loopback(uint16_t port, struct route *route);
/* The route that a DNS answer gives. */
void route_from_addresses(const struct addresses *addresses, uint16_t port, struct route *route);

struct dialled {
    struct stream *stream; /* connected, and verified if the origin has TLS; NULL on failure */
    struct endpoint endpoint;
    struct refusal failure;
};

/* What to dial, and how. Only `loop`, `resolver` and `context` must outlive dial_start(). */
struct dial_order {
    struct loop *loop;
    struct share *share;
    struct resolver *resolver; /* for the parent's name */
    const struct policy *policy;
    const struct tls *tls;
    const struct secret *parent_login;
    const struct client_certificate *certificate; /* to present to the origin, never the parent; or NULL */
    struct slice roots; /* PEM of the only roots to trust for the origin; empty for those of `tls` */
    const struct origin *origin;
    const struct route *route;
    bool is_local; /* so it does not go by way of the parent */
    bool offers_h2;
    /* Called once, from the loop. The dial is gone by then. */
    void (*done)(void *context, const struct dialled *result);
    void *context;
};

struct dial;

/* Tries each address of the route, within connect_timeout. NULL if there is no memory. */
MUST_USE struct dial *dial_start(const struct dial_order *order);
/* Ends a dial. Its `done` is not called. */
void dial_cancel(struct dial *dial);
/*
 * Why TLS has ended a dialled connection before an answer; no refusal if TLS was not the cause. In TLS 1.3 an
 * origin rejects a client only after the client has finished its handshake, and so after the dial.
 */
MUST_USE struct refusal dial_late_tls_failure(const struct stream *stream, bool is_first_request);
