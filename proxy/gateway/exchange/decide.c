/*
 * Everything before a request is charged and logged. It is decided anew whenever more is known, until nothing
 * is missing: its body if a rule or a key's place needs that, a plan for the swap, and its addresses.
 */
#include "exchange_internal.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/method_field.h"
#include "keygate/inspect/operations.h"
#include "keygate/os/clock.h"

enum {
    SMALL_BODY_MAX = 64 * 1024,
    HELD_BODIES_EACH = 4, /* a sandbox may hold this many times max_inspect */
};

static void refuse(struct exchange *exchange, struct refusal refusal)
{
    exchange_stop(exchange, refusal, END_CUT);
}

static void diagnose(struct exchange *exchange)
{
    struct tally *tally = exchange->sandbox->tally;
    struct buffer request = { 0 };
    exchange->diagnosis = exchange_diagnose(exchange);
    diagnosis_write(&exchange->diagnosis, &exchange->sandbox->record.values, &exchange->finding);
    minted_mask_in(exchange->finding.data, exchange->finding.len);
    if (tally && exchange->verdict.refusal.code == REFUSAL_NO_RULE) {
        describe_request(exchange, &request);
        exchange->is_background = tally_is_background(tally, buffer_slice(&request));
    }
    buffer_free(&request);
}

static void refuse_by_verdict(struct exchange *exchange)
{
    if (!exchange->is_planned && !exchange->request->refusal.code && !caller_is_keygate(exchange->caller))
        exchange_note_placeholders(exchange);
    if (exchange->sandbox && !exchange->recorded)
        diagnose(exchange);
    refuse(exchange, exchange->verdict.refusal);
}

static void refuse_for_size(struct exchange *exchange, struct refusal refusal)
{
    if (exchange->sandbox && !exchange->recorded) {
        verdict_refuse(&exchange->verdict, refusal);
        diagnose(exchange);
    }
    refuse(exchange, refusal);
}

static bool carries_keys(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    return (decision_forwards(verdict->decision) || decision_needs_person(verdict->decision)) &&
           !verdict->is_internal && !caller_is_keygate(exchange->caller);
}

/* Every push's refs are read, whatever the rules ask: for the log, and so that git can be told of a refusal.
 */
static bool awaits_refs(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    struct slice names;
    return request->length != 0 && !request->refusal.code && git_path_is_push(request->path) &&
           inspection_operations(&exchange->inspection, PROTOCOL_GIT, &names).kind == OBSTACLE_UNSEEN;
}

/* Only a request that is whole before it completes the trifecta is spared by it. A gRPC stream may never be.
 */
static bool must_predate_trifecta(const struct exchange *exchange)
{
    return exchange->verdict.is_guarded && exchange_completes_trifecta(exchange) &&
           !fields_say_grpc(exchange->request->fields);
}

/*
 * An override in a body that is held is judged like one in a header. In one that streams, it comes too late
 * to change the decision.
 */
static bool may_override_method(const struct exchange *exchange)
{
    int64_t length = exchange->request->length;
    return (exchange->caller->own_request || (length > 0 && length <= SMALL_BODY_MAX)) &&
           method_field_may_be_in(exchange->request);
}

/* True if the exchange now waits for more of its body, or has been refused for its size. */
static bool holds_body(struct exchange *exchange)
{
    uint64_t limit = gateway_settings(exchange->gateway)->max_inspect;
    size_t len = exchange->held.len;
    bool for_person = decision_needs_person(exchange->verdict.decision);
    bool for_key = carries_keys(exchange) && exchange_key_may_be_in_body(exchange);
    bool is_too_large = len > limit || exchange->request->length > (int64_t)limit;
    bool for_refs = awaits_refs(exchange);
    inspection_rest(&exchange->inspection);
    if (is_too_large && ((for_key && len > 0) || (for_person && !for_refs))) {
        refuse_for_size(exchange, for_person ? TOO_LARGE_TO_SHOW : BODY_TOO_LARGE);
        return true;
    }
    if (exchange->request_received ||
        !(for_key || for_refs || for_person || exchange->verdict.needs ||
          (!is_too_large &&
           (must_predate_trifecta(exchange) ||
            (carries_keys(exchange) && (exchange_masks_keys(exchange) || may_override_method(exchange)))))))
        return false;
    exchange_drop_plan(exchange);
    exchange->step = STEP_HOLDING;
    exchange->reconsider_at =
        size_min(len + len / 8, limit); /* so that a trickle is not read over and over */
    if (exchange->request_stalled && exchange_wants_request_body(exchange))
        exchange->downstream->ops->resume(exchange->downstream);
    return true;
}

/* True if the route is known at once. Otherwise the exchange waits for it, or has been refused. */
static bool locate(struct exchange *exchange)
{
    struct resolver *resolver = exchange->gateway->resolver;
    const struct origin *origin = &exchange->request->origin;
    const struct pin *pin = policy_pin(exchange->gateway->state->policy, origin);
    const struct addresses *cached;
    struct refusal refusal;
    exchange->step = STEP_RESOLVING;
    exchange->is_read_ahead &= !exchange->verdict.awaits_address;
    exchange->progressed = clock_steady();
    if (exchange_run_port(exchange))
        route_to_loopback(exchange_run_port(exchange), &exchange->route);
    else if (pin)
        route_from_pin(pin, origin, &exchange->route);
    else if (origin->host.is_ip)
        route_from_addresses(&(struct addresses){ { origin->host.ip }, 1 }, origin->port, &exchange->route);
    else if (gateway_settings(exchange->gateway)->parent.resolves)
        exchange->route = (struct route){ .count = 1 };
    else if ((cached = resolver_cached(resolver, origin->host.name)) && cached->count > 0)
        route_from_addresses(cached, origin->port, &exchange->route);
    else if (cached)
        exchange_stop(exchange, NO_SUCH_HOST, END_UPSTREAM_FAILED);
    else if ((refusal = exchange_quote(exchange)).code)
        refuse(exchange, refusal); /* a query would carry the name out, though the request cannot go */
    else if (!resolver_start(resolver, origin->host.name, &exchange->sandbox->load.dns_queries,
                             &exchange->lookup))
        refuse(exchange, REFUSE(OVERLOADED, "too many name lookups are under way"));
    return exchange->route.count > 0;
}

bool exchange_may_keep(struct exchange *exchange, size_t kept, uint64_t least_allowance)
{
    enum { FREE_OF_CHARGE = 8 * 1024 };
    if (kept <= FREE_OF_CHARGE || kept <= exchange->kept_charged)
        return true;
    size_t more = kept - exchange->kept_charged;
    exchange->kept_charged = kept;
    uint64_t total = load_add_held_bytes(&exchange->sandbox->load, more);
    return total <= least_allowance ||
           total <= HELD_BODIES_EACH * gateway_settings(exchange->gateway)->max_inspect;
}

/* False if the exchange now waits, or has been refused. */
static bool passes(struct exchange *exchange)
{
    struct route passing = { .count = 0 };
    if (!exchange->is_read_ahead && exchange_has_costly_body(exchange) &&
        !caller_is_keygate(exchange->caller)) {
        exchange_read_ahead(exchange);
        return false;
    }
    exchange->verdict = exchange->route.count > 0 ? exchange_judge_route(exchange, &passing, clock_wall())
                                                  : exchange_judge(exchange, NULL, clock_wall());
    if (!exchange->verdict.is_internal && holds_body(exchange))
        return false;
    /* A small compressed body can leave long lists of names behind. */
    if (!exchange_may_keep(exchange, inspection_kept_bytes(&exchange->inspection), 0)) {
        refuse(exchange, TOO_MUCH_HELD);
        inspection_free(&exchange->inspection);
        return false;
    }
    if (exchange->verdict.decision == DECISION_DENY) {
        refuse_by_verdict(exchange);
        return false;
    }
    exchange->route = passing;
    if (!carries_keys(exchange))
        exchange_drop_plan(exchange);
    if (exchange->is_planned || !carries_keys(exchange) ||
        (exchange->verdict.awaits_address && decision_forwards(exchange->verdict.decision)))
        return true;
    return exchange_plan(exchange);
}

void exchange_proceed(struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    if (!passes(exchange))
        return;
    /* Before the name is looked up, since that may hold the key too. */
    if (carries_keys(exchange) && !exchange_scan_held(exchange))
        return;
    bool needs_route =
        decision_forwards(verdict->decision) && !verdict->is_internal && exchange->route.count == 0;
    if (needs_route && !(locate(exchange) && passes(exchange)))
        return;
    if (verdict->is_internal)
        exchange_record(exchange);
    else if (decision_needs_person(verdict->decision))
        exchange_refer(exchange);
    else
        exchange_clear(exchange);
}

void exchange_start_over(struct exchange *exchange)
{
    exchange_drop_plan(exchange);
    exchange->route.count = 0;
    exchange_proceed(exchange);
}

static void on_resolved(struct lookup *lookup, const struct addresses *addresses)
{
    struct exchange *exchange = CONTAINER_OF(lookup, struct exchange, lookup);
    route_from_addresses(addresses, exchange->request->origin.port, &exchange->route);
    if (addresses->count > 0)
        exchange_proceed(exchange);
    else
        exchange_stop(exchange, NO_SUCH_HOST, END_UPSTREAM_FAILED);
}

void exchange_admit(struct exchange *exchange)
{
    exchange->inspection =
        inspection_start(exchange->request, gateway_settings(exchange->gateway)->max_inspect);
    exchange->lookup.done = on_resolved;
    exchange_proceed(exchange);
}

void exchange_hold(struct exchange *exchange, struct slice bytes)
{
    uint64_t limit = gateway_settings(exchange->gateway)->max_inspect;
    exchange->is_read_ahead = false;
    exchange->held.cap = limit + BUFFER_DEFAULT_CAP;
    buffer_add(&exchange->held, bytes);
    exchange->held_charged += bytes.len;
    uint64_t held_by_sandbox = load_add_held_bytes(&exchange->sandbox->load, bytes.len);
    exchange->inspection.limit = limit;
    inspection_receive(&exchange->inspection, buffer_slice(&exchange->held), exchange->request_received);

    if (exchange->held.failed)
        refuse(exchange, OUT_OF_MEMORY);
    else if (exchange->request_received || exchange->held.len > exchange->reconsider_at)
        exchange_proceed(exchange);
    if (exchange->step == STEP_HOLDING && held_by_sandbox > HELD_BODIES_EACH * limit)
        refuse(exchange, TOO_MUCH_HELD);
}

/*
 * A review holds up every revocation, so the rules are not shown a costly body, or what is left of one that
 * is being sent. They have what they have concluded already, and otherwise the verdict needs the body.
 */
static void judge_in_review(struct exchange *exchange, bool at_each_address, millis now)
{
    struct inspection *inspection = &exchange->inspection;
    struct slice received = inspection->received;
    bool is_whole = inspection->is_whole;
    struct route passing;
    if (exchange->sent || exchange_has_costly_body(exchange))
        inspection_receive(inspection, SLICE(""), false);
    if (at_each_address) {
        exchange->verdict = exchange_judge_route(exchange, &passing, now);
        exchange->route = passing;
    } else {
        exchange->verdict = exchange_judge(exchange, exchange->sent ? &exchange->endpoint : NULL, now);
    }
    inspection_receive(inspection, received, is_whole);
    exchange->is_read_ahead = false;
}

struct refusal exchange_readmit(struct exchange *exchange, millis now)
{
    bool dials = exchange->step == STEP_DIALLING;
    bool left_to_parent = exchange->route.count > 0 && exchange->route.items[0].port == 0;
    bool is_undecided = exchange->step == STEP_HOLDING || exchange->step == STEP_RESOLVING;
    judge_in_review(exchange, !is_undecided && exchange->route.count > 0 && (dials || !exchange->sent), now);
    if (is_undecided) {
        exchange_drop_plan(exchange);
        exchange->route.count = exchange->reconsider_at = 0;
    }
    if (exchange->mock_rest.len > 0)
        return POLICY_CHANGED;
    if (exchange->verdict.needs)
        return is_undecided ? NO_REFUSAL
                            : REFUSE(OVERLOADED, "the policy changed, and a rule must now read its body");
    if (exchange->verdict.decision == DECISION_MOCK)
        exchange_drop_plan(exchange);
    if (exchange->refusal.code || exchange->verdict.refusal.code || !exchange->is_planned)
        return exchange->verdict.refusal;
    if (left_to_parent && !gateway_settings(exchange->gateway)->parent.resolves)
        return REFUSE(OVERLOADED, "the policy changed, and its address was never judged");
    if (dials)
        exchange->sent = false; /* if this is a retry, it too needs the new plan */
    exchange->plan_is_stale = exchange->sent;
    struct refusal refusal = exchange_plan_again(exchange);
    /* A dial that is under way verifies against the old roots. */
    if (!refusal.code && dials) {
        exchange_stop_connecting(exchange);
        exchange_connect(exchange);
    }
    return refusal;
}
