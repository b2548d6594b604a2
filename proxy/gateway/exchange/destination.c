#include "destination.h"

#include "exchange_internal.h"

static enum step take_addresses(struct exchange *exchange, const struct addresses *addresses)
{
    if (addresses->count == 0)
        return exchange_stop(exchange, REFUSE(DNS_FAILED, "the host name does not resolve"),
                             END_UPSTREAM_FAILED);
    route_from_addresses(addresses, exchange->request->origin.port, &exchange->destination.route);
    return STEP_DECIDE;
}

static void on_resolved(struct lookup *lookup, const struct addresses *addresses)
{
    struct exchange *exchange = CONTAINER_OF(lookup, struct exchange, destination.lookup);
    exchange_go(exchange, take_addresses(exchange, addresses));
}

static enum step look_up(struct exchange *exchange)
{
    struct resolver *resolver = exchange->gateway->resolver;
    const char *name = exchange->request->origin.host.name;
    const struct addresses *cached = resolver_cached(resolver, name);
    if (cached)
        return take_addresses(exchange, cached);

    /* A query carries the name out, so none is made for a request that its limits would stop. */
    struct refusal refusal = charge_quote(exchange);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    exchange->destination.lookup.done = on_resolved;
    if (!resolver_start(resolver, name, &exchange->sandbox->load.dns_queries, &exchange->destination.lookup))
        return exchange_refuse(exchange, REFUSE(OVERLOADED, "too many name lookups are under way"));
    return STEP_WAIT;
}

enum step step_resolve(struct exchange *exchange)
{
    const struct origin *origin = &exchange->request->origin;
    const struct pin *pin = policy_pin(exchange->gateway->state->policy, origin);
    struct route *route = &exchange->destination.route;
    uint16_t run_port = judge_run_port(exchange);
    if (exchange->verdict.awaits_address)
        read_ahead_forget(exchange); /* other rules may read the body once there is an address */

    if (run_port)
        route_to_loopback(run_port, route);
    else if (pin)
        route_from_pin(pin, origin, route);
    else if (origin->host.is_ip)
        route_from_addresses(&(struct addresses){ { origin->host.ip }, 1 }, origin->port, route);
    else if (gateway_settings(exchange->gateway)->parent.resolves)
        *route = (struct route){ .count = 1 };
    else
        return look_up(exchange);
    INVARIANT(route->count > 0);
    return STEP_DECIDE;
}

void destination_narrow(struct exchange *exchange, const struct route *passing)
{
    exchange->destination.route = *passing;
}

void destination_forget(struct exchange *exchange)
{
    exchange->destination.route.count = 0;
}

void destination_cancel_lookup(struct exchange *exchange)
{
    lookup_cancel(&exchange->destination.lookup);
}

bool destination_is_left_to_parent(const struct exchange *exchange)
{
    const struct route *route = &exchange->destination.route;
    return route->count > 0 && route->items[0].port == 0;
}
