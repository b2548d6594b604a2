/* Everything before a request is logged: decide, hold the body if need be, plan the swap, judge the
 * addresses. */
#include "exchange_internal.h"

#include "keygate/os/clock.h"

enum {
    SNIFF_LEN = 1024,     /* of a body, to tell what it is */
    HELD_BODIES_EACH = 4, /* a sandbox may hold this many times max_inspect */
};

struct verdict exchange_judge(const struct exchange *exchange, const struct endpoint *endpoint, millis now)
{
    const struct state *state = exchange->gateway->state;
    const struct sandbox *sandbox = exchange->sandbox;
    struct candidate candidate;
    struct facts facts = { .standing = sandbox ? standing_of_sandbox(state, sandbox, now) : NO_REFUSAL };
    if (endpoint && endpoint->port != 0) {
        candidate = standing_of_address(state, &exchange->request->origin, endpoint);
        facts.address = &candidate;
    }
    return policy_decide(sandbox ? policy_profile(state->policy, sandbox->record.profile) : NULL,
                         exchange->request, &facts);
}

static bool is_granted(const struct verdict *verdict, const char *name)
{
    for (size_t i = 0; i < verdict->granted_count; i++) {
        if (strcmp(verdict->granted[i]->name, name) == 0)
            return true;
    }
    return false;
}

struct refusal exchange_check_credentials(struct exchange *exchange, millis now,
                                          struct stored_secret *secrets[])
{
    for (size_t i = 0; i < exchange->swap.count; i++) {
        const char *name = exchange->swap.credentials[i];
        struct stored_secret *secret;
        struct refusal refusal =
            standing_of_credential(exchange->gateway->state, exchange->sandbox, name, now, &secret);
        if (refusal.code)
            return refusal;
        if (exchange->key_versions[i] != 0 && exchange->key_versions[i] < secret->cut_before)
            return REFUSE(CREDENTIAL_REVOKED, "the key that it used has been replaced");
        if (!is_granted(&exchange->verdict, name))
            return REFUSE(CREDENTIAL_NOT_ALLOWED, "the policy no longer lets it use its key");
        if (secrets)
            secrets[i] = secret;
    }
    return NO_REFUSAL;
}

static void refuse(struct exchange *exchange, struct refusal refusal)
{
    exchange_stop(exchange, refusal, END_CUT);
}

/* Keeps the addresses that pass. The verdict is that of the first to pass or, if none does, of the first. */
static void filter_route(struct exchange *exchange)
{
    struct route *route = &exchange->route;
    millis now = clock_wall();
    size_t kept = 0;
    for (size_t i = 0; i < route->count; i++) {
        struct verdict verdict = exchange_judge(exchange, &route->items[i], now);
        bool passes = verdict.decision != DECISION_DENY;
        if (i == 0 || (passes && kept == 0))
            exchange->verdict = verdict;
        if (passes)
            route->items[kept++] = route->items[i];
    }
    route->count = kept;
}

static void judge_route(struct exchange *exchange)
{
    filter_route(exchange);
    if (exchange->route.count > 0)
        exchange_record(exchange);
    else
        refuse(exchange, exchange->verdict.refusal);
}

static void on_resolved(struct lookup *lookup, const struct addresses *addresses)
{
    struct exchange *exchange = CONTAINER_OF(lookup, struct exchange, lookup);
    if (addresses->count == 0) {
        exchange_stop(exchange, REFUSE(DNS_FAILED, "the host name does not resolve"), END_UPSTREAM_FAILED);
        return;
    }
    route_from_addresses(addresses, exchange->request->origin.port, &exchange->route);
    judge_route(exchange);
}

static void locate(struct exchange *exchange)
{
    struct resolver *resolver = exchange->gateway->resolver;
    const struct origin *origin = &exchange->request->origin;
    const struct pin *pin = policy_pin(exchange->gateway->state->policy, origin);
    const struct addresses *cached;
    exchange->step = STEP_RESOLVING;
    exchange->progressed = clock_steady();
    exchange->lookup.done = on_resolved;
    if (pin) {
        route_from_pin(pin, origin, &exchange->route);
        judge_route(exchange);
    } else if (origin->host.is_ip) {
        on_resolved(&exchange->lookup, &(struct addresses){ { origin->host.ip }, 1 });
    } else if (gateway_settings(exchange->gateway)->parent.resolves) {
        exchange->route = (struct route){ .count = 1 };
        judge_route(exchange);
    } else if ((cached = resolver_cached(resolver, origin->host.name))) {
        on_resolved(&exchange->lookup, cached);
    } else if (!resolver_start(resolver, origin->host.name, &exchange->sandbox->queries, &exchange->lookup)) {
        refuse(exchange, REFUSE(OVERLOADED, "too many name lookups are under way"));
    }
}

static struct refusal make_plan(struct exchange *exchange, struct swap *swap)
{
    struct swap_input input = {
        .request = exchange->request,
        .body = exchange->sent ? SLICE("") : buffer_slice(&exchange->held),
        .identity = &exchange->sandbox->identity,
        .known = exchange->gateway->state->policy->credentials,
        .granted = verdict_granted(&exchange->verdict),
    };
    return swap_plan(&input, swap);
}

static void plan(struct exchange *exchange)
{
    struct refusal refusal = make_plan(exchange, &exchange->swap);
    if (refusal.code)
        swap_free(&exchange->swap);
    else
        refusal = exchange_check_credentials(exchange, clock_wall(), NULL);
    if (refusal.code)
        refuse(exchange, refusal);
    else
        locate(exchange);
}

static bool needs_body(const struct exchange *exchange)
{
    return credentials_need_body(exchange->gateway->state->policy->credentials, exchange->request,
                                 slice_head(buffer_slice(&exchange->held), SNIFF_LEN));
}

void exchange_hold(struct exchange *exchange, struct slice bytes)
{
    uint64_t limit = gateway_settings(exchange->gateway)->max_inspect;
    int64_t declared = exchange->request->length;
    exchange->held.cap = limit + BUFFER_DEFAULT_CAP;
    buffer_add(&exchange->held, bytes);
    exchange->held_charged += bytes.len;
    uint64_t held_by_sandbox = atomic_fetch_add(&exchange->sandbox->held_bytes, bytes.len) + bytes.len;

    if (exchange->held.failed)
        refuse(exchange, OUT_OF_MEMORY);
    else if (needs_body(exchange) &&
             (exchange->held.len > limit || (declared > 0 && (uint64_t)declared > limit)))
        refuse(exchange, BODY_TOO_LARGE);
    else if (exchange->request_received || !needs_body(exchange))
        plan(exchange);
    else if (held_by_sandbox > HELD_BODIES_EACH * limit)
        refuse(exchange, REFUSE(OVERLOADED, "this sandbox has too many bodies waiting to be inspected"));
}

static bool use_same_credentials(const struct swap *a, const struct swap *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        if (strcmp(a->credentials[i], b->credentials[i]) != 0)
            return false;
    }
    return a->count == b->count;
}

/* Its log line may name the old plan's credentials already, so a request that would use others starts over.
 */
static struct refusal plan_again(struct exchange *exchange)
{
    struct swap fresh = { 0 };
    struct refusal refusal = make_plan(exchange, &fresh);
    if (!refusal.code && !exchange->sent) {
        if (!use_same_credentials(&fresh, &exchange->swap) ||
            (!exchange->request_received && needs_body(exchange)))
            refusal = REFUSE(OVERLOADED, "the policy changed while it waited");
        struct swap old = exchange->swap;
        exchange->swap = fresh;
        fresh = old;
    }
    swap_free(&fresh);
    return refusal;
}

struct refusal exchange_readmit(struct exchange *exchange, millis now)
{
    bool dials = exchange->step == STEP_DIALLING;
    bool left_to_parent = exchange->route.count > 0 && exchange->route.items[0].port == 0;
    if (dials)
        filter_route(exchange);
    else
        exchange->verdict = exchange_judge(exchange, exchange->sent ? &exchange->endpoint : NULL, now);
    if (exchange->refusal.code || exchange->verdict.refusal.code || exchange->step == STEP_HOLDING)
        return exchange->verdict.refusal;
    if (left_to_parent && !gateway_settings(exchange->gateway)->parent.resolves)
        return REFUSE(OVERLOADED, "the policy changed, and its address was never judged");
    if (dials)
        exchange->sent = false; /* if this is a retry, it too needs the new plan */
    exchange->plan_is_stale = exchange->sent;
    struct refusal refusal = plan_again(exchange);
    /* A dial that is under way verifies against the old roots. */
    if (!refusal.code && dials) {
        exchange_stop_connecting(exchange);
        exchange_connect(exchange);
    }
    return refusal;
}

void exchange_admit(struct exchange *exchange)
{
    exchange->verdict = exchange_judge(exchange, NULL, clock_wall());
    if (exchange->verdict.decision == DECISION_DENY)
        refuse(exchange, exchange->verdict.refusal);
    else if (needs_body(exchange))
        exchange->step = STEP_HOLDING;
    else
        plan(exchange);
}
