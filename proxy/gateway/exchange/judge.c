#include "judge.h"

#include "exchange_internal.h"
#include "gateway/filter/request_scan.h"

#include "keygate/control/facts.h"
#include "keygate/control/stopgap.h"
#include "keygate/os/clock.h"

struct refusal judge_standing(const struct exchange *exchange, millis now)
{
    const struct caller *caller = exchange->caller;
    const struct state *state = caller->gateway->state;
    if (caller_is_keygate(caller))
        return NO_REFUSAL;
    struct refusal refusal = caller->own_request ? standing_of_drafts(state, exchange->sandbox)
                                                 : standing_of_sandbox(state, exchange->sandbox, now);
    return refusal.code ? refusal : stopgaps_check(state, exchange->sandbox, NULL);
}

static struct refusal credential_standing(const struct exchange *exchange, const char *name, millis now,
                                          struct stored_secret **secret)
{
    const struct state *state = exchange->gateway->state;
    struct refusal refusal = standing_of_credential(state, exchange->sandbox, name, now, secret);
    return refusal.code ? refusal : stopgaps_check(state, exchange->sandbox, name);
}

static bool has_lost_grant(const struct exchange *exchange, const struct verdict *verdict)
{
    return verdict->grant &&
           (verdict->grant->is_revoked || stopgaps_cover_grant(exchange->gateway->state, verdict->grant));
}

bool judge_is_overtaken(const struct exchange *exchange, millis now)
{
    const struct verdict *verdict = &exchange->verdict;
    if (verdict->rule && now >= verdict->rule->until)
        return true;
    return exchange->charge.is_done && !exchange->response.has_ended &&
           ((verdict->is_guarded && exchange->marks_seen != exchange->sandbox->marks.in_force) ||
            has_lost_grant(exchange, verdict));
}

uint16_t judge_run_port(const struct exchange *exchange)
{
    return exchange->request->is_tunnel ? sandbox_run_port(exchange->sandbox, &exchange->request->origin) : 0;
}

struct facts judge_facts(struct exchange *exchange, const struct endpoint *endpoint, millis now,
                         struct candidate *candidate)
{
    const struct state *state = exchange->gateway->state;
    const struct sandbox *sandbox = exchange->sandbox;
    struct facts facts = facts_gather(sandbox, sandbox ? judge_standing(exchange, now) : NO_REFUSAL, now);
    facts.approval = exchange->approval.given;
    facts.shows_secret = request_scan_needs_person(exchange);
    facts.grant = exchange->clearance.grant;
    facts.is_own = caller_is_keygate(exchange->caller);
    facts.body = &exchange->body.inspection;
    facts.usage_formats = &state->usage_formats;
    facts.is_charged = exchange->charge.is_done;
    facts.body_bytes = exchange->body.bytes_received;
    if (sandbox) {
        facts.marks = exchange->clearance.predates_trifecta ? 0 : exchange->marks_seen;
        facts.grants = exchange->charge.is_done ? NULL : &sandbox->grants;
        facts.is_run_port = judge_run_port(exchange) != 0;
    }
    if (endpoint && endpoint->port != 0) {
        *candidate = standing_of_address(state, &exchange->request->origin, endpoint);
        candidate->pinned |= facts.is_run_port;
        facts.address = candidate;
    }
    return facts;
}

const struct profile *judge_profile(const struct exchange *exchange)
{
    const struct sandbox *sandbox = exchange->sandbox;
    return sandbox ? policy_profile(exchange->gateway->state->policy, sandbox->record.profile) : NULL;
}

/* For a request that has been charged, and so can no longer be put before a person or mocked. */
static struct refusal refusal_when_too_late(const struct exchange *exchange, const struct verdict *verdict)
{
    if (verdict->in_trifecta)
        return IN_TRIFECTA;
    if (exchange->sending.is_head_sent)
        return REFUSE(DENIED, "it now needs a person's approval, or is to be mocked");
    return POLICY_CHANGED;
}

static struct verdict verdict_at(struct exchange *exchange, const struct endpoint *endpoint, millis now)
{
    struct candidate candidate;
    exchange->marks_seen = exchange->sandbox ? exchange->sandbox->marks.in_force : 0;
    struct facts facts = judge_facts(exchange, endpoint, now, &candidate);
    struct verdict verdict;
    if (!HAD_MEMORY_FOR(verdict = policy_decide(judge_profile(exchange), exchange->request, &facts))) {
        verdict_refuse(&verdict, OUT_OF_MEMORY); /* a rule may have judged a part for the whole */
        verdict.needs = 0;
    }
    /* One that is retried will be put before a person, so it is not denied. */
    if (!verdict.refusal.code && has_lost_grant(exchange, &verdict))
        verdict_refuse(&verdict, exchange->sending.is_head_sent
                                     ? REFUSE(DENIED, "its grant has been revoked")
                                     : REFUSE(OVERLOADED, "its grant is being revoked"));
    if (exchange->charge.is_done && !verdict.refusal.code && !decision_forwards(verdict.decision))
        verdict_refuse(&verdict, refusal_when_too_late(exchange, &verdict));
    return verdict;
}

void judge(struct exchange *exchange, const struct endpoint *endpoint, millis now)
{
    exchange->verdict = verdict_at(exchange, endpoint, now);
}

/* One rule is logged and charged, so addresses that pass under another are left out. */
void judge_route(struct exchange *exchange, struct route *passing, millis now)
{
    const struct route *route = &exchange->destination.route;
    struct verdict chosen = { 0 };
    passing->count = 0;
    for (size_t i = 0; i < route->count && !chosen.needs; i++) {
        struct verdict verdict = verdict_at(exchange, &route->items[i], now);
        bool passes = verdict.decision != DECISION_DENY;
        if (passing->count == 0 && (i == 0 || passes || verdict.needs))
            chosen = verdict;
        if (passes && verdict.rule == chosen.rule)
            passing->items[passing->count++] = route->items[i];
    }
    exchange->verdict = chosen;
}

struct refusal judge_late_override(struct exchange *exchange, millis now)
{
    struct verdict verdict = verdict_at(exchange, &exchange->connection.endpoint, now);
    if (verdict.refusal.code)
        return verdict.refusal;
    /* The request has been logged and charged, so the override may change nothing about it. */
    if (verdict.rule != exchange->verdict.rule || verdict.effect != exchange->verdict.effect)
        return REFUSE(UNINSPECTABLE_BODY,
                      "the body overrides the method, and was too large or chunked to be read first");
    exchange->verdict = verdict;
    return judge_credentials(exchange, now, NULL);
}

void judge_overrule(struct exchange *exchange, struct refusal refusal)
{
    verdict_refuse(&exchange->verdict, refusal);
}

static bool may_log_in(const struct profile *profile, const char *name, millis now)
{
    for (size_t i = 0; profile && i < profile->rules.count; i++) {
        const struct rule *rule = profile->rules.items[i];
        if (rule->capture.name && strcmp(rule->capture.name, name) == 0 && now < rule->until)
            return true;
    }
    return false;
}

/* While the profile allows a login, any request that is allowed may carry its token to its hosts. */
static bool is_permitted(const struct exchange *exchange, size_t use, millis now)
{
    const struct verdict *verdict = &exchange->verdict;
    const char *name = exchange->plan.swap.credentials[use];
    if (exchange->plan.swap.captured[use]) {
        const struct policy *policy = exchange->gateway->state->policy;
        const struct credential *credential = policy_credential(policy, name);
        return credential &&
               may_log_in(policy_profile(policy, exchange->sandbox->record.profile), name, now) &&
               credential_is_bound(credential, &exchange->request->origin);
    }
    for (size_t i = 0; i < verdict->credential_count; i++) {
        if (strcmp(verdict->credentials[i]->name, name) == 0)
            return true;
    }
    return false;
}

struct refusal judge_credentials(struct exchange *exchange, millis now, struct stored_secret *secrets[])
{
    const struct credential *capture = exchange->plan.is_made ? exchange->verdict.capture : NULL;
    struct stored_secret *secret;
    for (size_t i = 0; i < exchange->plan.swap.count; i++) {
        const char *name = exchange->plan.swap.credentials[i];
        struct refusal refusal = credential_standing(exchange, name, now, &secret);
        if (refusal.code)
            return refusal;
        if (exchange->keys.uses[i].version != 0 &&
            exchange->keys.uses[i].version <= secret->record.cut_before)
            return REFUSE(CREDENTIAL_REVOKED, "the key that it used has been replaced");
        if (exchange->keys.uses[i].version != 0 && exchange->keys.uses[i].secret != secret)
            return REFUSE(CREDENTIAL_NOT_ALLOWED,
                          "the policy now gives it another key than the one that it used");
        if ((refusal = fetcher_check_term(&secret->fetcher, &exchange->keys.uses[i].term, now)).code)
            return refusal;
        if (!is_permitted(exchange, i, now))
            return REFUSE(CREDENTIAL_NOT_ALLOWED, "the policy no longer lets it use its key");
        if (secrets)
            secrets[i] = secret;
    }
    return capture ? credential_standing(exchange, capture->name, now, &secret) : NO_REFUSAL;
}
