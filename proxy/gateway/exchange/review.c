/*
 * Judging open exchanges again, and cutting those that may not go on. Each worker does so for all of its
 * exchanges after every change of state, before the command that made the change is answered. It also does so
 * four times a second, for whatever expires.
 */
#include "certificate.h"
#include "exchange_internal.h"

#include "keygate/os/clock.h"

static bool is_undecided(const struct exchange *exchange)
{
    return step_is_reading(exchange->progress.step) || exchange->progress.step == STEP_RESOLVE;
}

/* Replaces the verdict, so that it no longer points into an old policy. */
static void judge_afresh(struct exchange *exchange, millis now)
{
    bool is_head_sent = exchange->sending.is_head_sent;
    bool has_address = is_head_sent && exchange->progress.step != STEP_CONNECT;
    bool may_choose_address =
        !has_address && !is_undecided(exchange) && exchange->destination.route.count > 0;

    /*
     * A review holds up every revocation, so the rules are not shown a costly body, or what is left of one
     * that is being sent. They have what they have concluded already, and otherwise the verdict needs the
     * body.
     */
    struct shown_body shown = body_hide_if(exchange, is_head_sent || body_is_costly(exchange));
    if (may_choose_address) {
        struct route passing;
        judge_route(exchange, &passing, now);
        destination_narrow(exchange, &passing);
    } else {
        judge(exchange, is_head_sent ? &exchange->connection.endpoint : NULL, now);
    }
    body_show(exchange, shown);
    read_ahead_forget(exchange);
}

/* Decides, routes and plans again. Sets `*must_redial` if a dial that is under way must start again. */
static struct refusal decide_again(struct exchange *exchange, millis now, bool *must_redial)
{
    const struct verdict *verdict = &exchange->verdict;
    bool was_left_to_parent = destination_is_left_to_parent(exchange);
    judge_afresh(exchange, now);
    if (is_undecided(exchange)) {
        plan_drop(exchange);
        destination_forget(exchange);
        body_reconsider_soon(exchange);
    }
    if (exchange->progress.step == STEP_STREAM_ANSWER)
        return POLICY_CHANGED; /* the answer lies in the old one */
    if (verdict->needs && is_undecided(exchange))
        return NO_REFUSAL;
    if (verdict->needs)
        return REFUSE(OVERLOADED, "the policy changed, and a rule must now read its body");
    if (verdict->decision == DECISION_MOCK)
        plan_drop(exchange);
    if (exchange->outcome.refusal.code || verdict->refusal.code || !exchange->plan.is_made)
        return verdict->refusal;
    if (was_left_to_parent && !gateway_settings(exchange->gateway)->parent.resolves)
        return REFUSE(OVERLOADED, "the policy changed, and its address was never judged");

    /* A dial verifies against the old roots. If it is for a second try, that needs the new plan too. */
    *must_redial = exchange->progress.step == STEP_CONNECT;
    if (*must_redial)
        sending_start_over(exchange);
    return plan_again(exchange);
}

static bool has_stale_verdict(const struct exchange *exchange, millis now)
{
    return !exchange->outcome.refusal.code && !exchange->job && judge_is_overtaken(exchange, now);
}

/* Whether its sandbox and its keys may still be used. A revocation is noticed here. */
static struct refusal check_standing(struct exchange *exchange, millis now)
{
    if (exchange_waits_for_person(exchange) && exchange->gateway->state->draining)
        return STOPPING;
    struct refusal refusal = judge_standing(exchange, now);
    return refusal.code ? refusal : judge_credentials(exchange, now, NULL);
}

static enum step review(struct exchange *exchange, bool reloaded, bool keys_changed, millis now)
{
    struct refusal refusal = NO_REFUSAL;
    bool must_redial = false;
    if (reloaded || has_stale_verdict(exchange, now))
        refusal = decide_again(exchange, now, &must_redial);

    if (exchange->outcome.refusal.code)
        return STEP_WAIT; /* it is ending already */
    if (exchange->progress.step == STEP_QUEUE)
        return STEP_WAIT; /* it may be queued by now, and its client must be told so */

    if (!refusal.code)
        refusal = check_standing(exchange, now);
    if (!refusal.code && keys_changed && exchange->connection.upstream)
        refusal = filters_follow_keys(exchange);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    must_redial |= exchange->connection.dial && !certificate_fits_connection(exchange, now);
    if (!must_redial)
        return STEP_WAIT;
    connection_stop_dialling(exchange);
    return STEP_CONNECT;
}

size_t exchanges_review(struct gateway *gateway, bool reloaded, bool keys_changed)
{
    size_t cut = 0;
    millis now = clock_wall();
    /* Cutting one exchange can close its connection, and others with it, so this survives any removal. */
    struct list waiting = { 0 };
    list_append_all(&waiting, &gateway->exchanges);
    while (waiting.first) {
        struct exchange *exchange = CONTAINER_OF(waiting.first, struct exchange, link);
        list_append(&gateway->exchanges, waiting.first);
        enum step next = review(exchange, reloaded, keys_changed, now);
        cut += next == STEP_STOP;
        if (next != STEP_WAIT)
            exchange_go(exchange, next);
    }
    return cut;
}
