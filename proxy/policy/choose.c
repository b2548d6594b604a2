/* Which rule decides, and what it then allows. */
#include "choose.h"
#include "condition.h"
#include "index.h"

enum effect effect_by_method(const struct request *request, struct slice method)
{
    return slice_equal(method, SLICE("DELETE"))                  ? EFFECT_IRREVERSIBLE
           : method_is_safe(method) && !request->wants_websocket ? EFFECT_READ
                                                                 : EFFECT_SUBMIT;
}

static struct refusal check_address(const struct rule *rule, const struct candidate *address)
{
    const struct ip *ip = &address->endpoint.ip;
    if (address->is_ours || ip_is_unspecified(ip))
        return LEADS_TO_KEYGATE;
    if (address->pinned || ip_is_public(ip))
        return NO_REFUSAL;
    for (size_t i = 0; rule && i < rule->networks.count; i++) {
        if (cidr_contains(&rule->networks.items[i], ip))
            return NO_REFUSAL;
    }
    return REFUSE(PRIVATE_ADDRESS, "the host is at a private address");
}

/* Limits refuse. They never pass a request on to a later rule. */
static struct refusal check_limits(const struct rule *rule, const struct subject *subject)
{
    const struct request *request = subject->request;
    const struct facts *facts = subject->facts;
    if (method_echoes(subject->reading.method) && !(rule && rule_lists_method(rule, subject->reading.method)))
        return REFUSE(DENIED, "TRACE needs a rule that names it");
    if (request->wants_websocket && !(rule && rule->allows_websocket))
        return REFUSE(DENIED, "WebSocket needs a rule with 'websocket = yes'");
    if (request->is_tunnel && !(rule && rule->action == DECISION_TUNNEL))
        return NO_TUNNEL_RULE;
    if (request->length != 0 && !(rule && rule_reads_body(rule)) &&
        (slice_equal(request->method, SLICE("GET")) || slice_equal(request->method, SLICE("HEAD"))))
        return REFUSE(UNINSPECTABLE_BODY, "GET and HEAD take no body");
    if (rule_counts_requests(rule) && rule->body.protocol == PROTOCOL_MCP && facts->body->mcp.calls > 1)
        return REFUSE(DENIED, "the rule counts calls, so each needs a request of its own");
    uint64_t body_bytes = request->length > 0 ? (uint64_t)request->length : facts->body_bytes;
    if (rule && body_bytes > rule->limits.max_body)
        return OVER_MAX_BODY;
    return facts->address ? check_address(rule, facts->address) : NO_REFUSAL;
}

/* What it would take for a condition that could not tell to do so. */
static enum needs need_of(enum mismatch unseen)
{
    const struct condition_kind *kind = condition_kind_of(unseen);
    if (!kind || kind->reads == READS_BODY)
        return NEEDS_BODY;
    return kind->reads == READS_QUERY ? NEEDS_QUERY : NEEDS_HEADERS;
}

/* `rule` matches, or has met an obstacle. NULL stands for the profile's default. */
static struct verdict apply(const struct profile *profile, const struct rule *rule, const struct match *match,
                            const struct subject *subject)
{
    const struct origin *origin = &subject->request->origin;
    enum effect effect =
        rule && rule->effect ? rule->effect : effect_by_method(subject->request, subject->reading.method);
    bool usual_port = origin->port == 80 || origin->port == 443;
    struct verdict verdict = {
        .rule = rule,
        .decision = rule         ? rule->action
                    : usual_port ? profile->fallback
                                 : DECISION_DENY,
        .secrets = rule && rule->secrets ? rule->secrets : profile->secrets,
        .is_set_up = match->is_set_up,
        .effect = match->is_set_up ? EFFECT_READ : effect,
    };
    /* MCP's own messages change nothing, but they have room for any data. */
    bool can_carry = rule && rule->body.protocol == PROTOCOL_MCP && subject->request->length != 0;
    verdict.exposes = rule_exposes(rule, can_carry ? effect : verdict.effect);

    struct refusal refusal;
    if (match->obstacle.kind == OBSTACLE_UNSEEN) {
        verdict.needs = need_of(match->mismatch);
        refusal = REFUSE(UNINSPECTABLE_BODY, "a rule must read the body, which did not arrive whole");
    } else if (match->obstacle.kind == OBSTACLE_TOO_LARGE) {
        refusal = REFUSE(OVER_MAX_INSPECT, match->obstacle.cause);
    } else if (match->obstacle.kind) {
        refusal = REFUSE(UNINSPECTABLE_BODY, match->obstacle.cause);
    } else if (verdict.decision == DECISION_DENY) {
        refusal = rule ? REFUSE(DENIED, "a rule denies it") : REFUSE(NO_RULE, "no rule allows it");
    } else {
        refusal = restrain(profile, subject, &verdict);
        refusal = refusal.code ? refusal : check_limits(rule, subject);
    }
    if (refusal.code)
        verdict_refuse(&verdict, refusal);
    for (size_t i = 0; !refusal.code && rule && i < rule->credentials.count; i++) {
        if (credential_is_bound(rule->credentials.items[i], origin) &&
            !method_echoes(subject->reading.method))
            verdict.credentials[verdict.credential_count++] = rule->credentials.items[i];
    }
    return verdict;
}

/* The rule that decides, as far as the search has come. */
struct choice {
    const struct rule *rule;
    struct match match;
    bool awaits_address;
};

/*
 * Any deny wins, and one that cannot read the body wins over all but those. Rules that need no body come
 * first, so that the choice is the same however much of it has come.
 */
static void choose_deny(const struct shortlist *shortlist, const struct subject *subject,
                        struct choice *choice)
{
    for (int reads_body = 0; reads_body <= 1; reads_body++) {
        for (size_t i = 0; i < shortlist->count; i++) {
            const struct rule *rule = shortlist_rule(shortlist, i);
            if (rule->action != DECISION_DENY || rule_reads_body(rule) != reads_body)
                continue;
            struct match match = rule_match(rule, subject);
            bool is_final =
                match.mismatch == MISMATCH_NONE || (reads_body && match.obstacle.kind == OBSTACLE_UNSEEN);
            choice->awaits_address |= match.awaits_address;
            if (is_final || (match.obstacle.kind && !choice->rule))
                *choice = (struct choice){ rule, match, choice->awaits_address };
            if (is_final)
                return;
        }
    }
}

/*
 * The first listed wins, with two exceptions. A rule that holds only at some addresses, and would refuse
 * there, leaves the other addresses to later rules. And a body of another type may still suit a later rule
 * that reads it. `passed` is the first rule to be passed over in either way.
 */
static void choose_other(const struct profile *profile, const struct shortlist *shortlist,
                         const struct subject *subject, struct choice *choice, struct choice *passed)
{
    bool must_be_read = false;
    for (size_t i = 0; i < shortlist->count && !choice->rule; i++) {
        const struct rule *rule = shortlist_rule(shortlist, i);
        if (rule->action == DECISION_DENY || (must_be_read && !rule_reads_body(rule)))
            continue;
        struct match match = rule_match(rule, subject);
        if (match.mismatch != MISMATCH_NONE && !match.obstacle.kind)
            continue;
        choice->awaits_address |= match.awaits_address;
        bool is_other_type = match.obstacle.kind == OBSTACLE_OTHER_TYPE;
        must_be_read |= is_other_type && !match.awaits_address;
        bool refuses_there = match.awaits_address && match.obstacle.kind != OBSTACLE_UNSEEN &&
                             apply(profile, rule, &match, subject).refusal.code;
        if (!is_other_type && !refuses_there)
            *choice = (struct choice){ rule, match, choice->awaits_address };
        else if (!passed->rule)
            *passed = (struct choice){ rule, match, false };
    }
    if (must_be_read && !choice->rule)
        *choice = (struct choice){ passed->rule, passed->match, choice->awaits_address };
}

static bool speaks_mcp(const struct shortlist *shortlist, const struct subject *subject)
{
    for (size_t i = 0; i < shortlist->count; i++) {
        const struct rule *rule = shortlist_rule(shortlist, i);
        if (rule->body.protocol == PROTOCOL_MCP && rule_covers_url(rule, subject))
            return true;
    }
    return false;
}

/* Whichever rule lets the request through, and under the same wide reading of the path as a deny's. */
static const struct credential *find_capture(const struct shortlist *shortlist, const struct rule *chosen,
                                             const struct subject *subject)
{
    if (chosen && chosen->capture.name)
        return &chosen->capture;
    for (size_t i = 0; i < shortlist->count; i++) {
        const struct rule *rule = shortlist_rule(shortlist, i);
        if (rule->capture.name && rule_could_mean_url(rule, subject))
            return &rule->capture;
    }
    return NULL;
}

/* Any request that is allowed may carry a captured login to its hosts, whichever rule or default allows it.
 */
static bool may_carry_model_login(const struct profile *profile, const struct origin *origin)
{
    for (size_t i = 0; i < profile->services.count; i++) {
        const struct service *service = profile->services.items[i];
        for (size_t j = 0; service->counts_usage && j < service->rules.count; j++) {
            if (credential_is_bound(&service->rules.items[j]->capture, origin))
                return true;
        }
    }
    return false;
}

static bool counts_usage(const struct profile *profile, const struct verdict *verdict,
                         const struct request *request)
{
    if (verdict->rule && verdict->rule->counts_usage)
        return true;
    return may_carry_model_login(profile, &request->origin);
}

void verdict_add_mask(struct verdict *verdict, const struct rule *rule)
{
    for (size_t i = 0; i < MASK_RULES_MAX; i++) {
        if (!verdict->masks[i])
            verdict->masks[i] = rule;
        if (slice_equal(verdict->masks[i]->body.masked, rule->body.masked))
            return;
    }
    if (!verdict->refusal.code)
        verdict_refuse(verdict, REFUSE(DENIED, "more than four rules mask fields at this URL"));
}

/* Like a capture, a mask holds whichever rule lets the request through. */
static void find_masks(const struct shortlist *shortlist, const struct subject *subject,
                       struct verdict *verdict)
{
    for (size_t i = 0; i < shortlist->count; i++) {
        const struct rule *rule = shortlist_rule(shortlist, i);
        if (rule_masks(rule) && rule_could_mean_url(rule, subject))
            verdict_add_mask(verdict, rule);
    }
}

static bool has_mask(const struct shortlist *shortlist)
{
    for (size_t i = 0; i < shortlist->count; i++) {
        if (rule_masks(shortlist_rule(shortlist, i)))
            return true;
    }
    return false;
}

static bool speaks_graphql(const struct shortlist *shortlist, const struct subject *subject)
{
    for (size_t i = 0; i < shortlist->count; i++) {
        const struct rule *rule = shortlist_rule(shortlist, i);
        if (rule->body.protocol == PROTOCOL_GRAPHQL && rule_could_mean_url(rule, subject))
            return true;
    }
    struct slice rest = subject->reading.path;
    return slice_skip_nocase(&rest, SLICE("/graphql")) &&
           (rest.len == 0 || ascii_is_one_of(rest.ptr[0], "/."));
}

/* The user gave the port, so it needs no rule of the policy's. The ceiling and the profile's guards still
 * hold. */
static const struct rule *port_rule(const struct origin *origin)
{
    static const struct rule rules[] = {
        { .name = "--forward", .action = DECISION_TUNNEL, .until = NEVER, .limits.max_body = NO_MAX_BODY },
        { .name = "--publish", .action = DECISION_TUNNEL, .until = NEVER, .limits.max_body = NO_MAX_BODY },
    };
    return &rules[strcmp(origin->host.name, PUBLISH_HOST) == 0];
}

struct verdict decide_reading(const struct profile *profile, const struct subject *subject)
{
    const struct facts *facts = subject->facts;
    struct shortlist shortlist;
    if (facts->is_run_port)
        return apply(profile, port_rule(&subject->request->origin), &(struct match){ 0 }, subject);
    if (facts->trace)
        shortlist_everything(profile, &shortlist);
    else
        shortlist_find(profile, &subject->request->origin.host,
                       facts->address ? &facts->address->endpoint.ip : NULL, subject->reading.path,
                       &shortlist);

    bool may_mask = has_mask(&shortlist);
    struct subject informed = *subject;
    informed.speaks_graphql = may_mask && speaks_graphql(&shortlist, subject);
    subject = &informed;

    struct choice choice = { 0 }, passed = { 0 };
    choose_deny(&shortlist, subject, &choice);
    choose_other(profile, &shortlist, subject, &choice, &passed);
    struct verdict verdict = apply(profile, choice.rule, &choice.match, subject);
    if (!choice.rule && verdict.refusal.code && passed.rule)
        verdict = apply(profile, passed.rule, &passed.match, subject);
    verdict.awaits_address = choice.awaits_address && !verdict.refusal.code;
    verdict.speaks_mcp = speaks_mcp(&shortlist, subject);
    verdict.capture = find_capture(&shortlist, verdict.rule, subject);
    verdict.counts_usage = profile->counts_usage && counts_usage(profile, &verdict, subject->request);
    if (may_mask)
        find_masks(&shortlist, subject, &verdict);

    for (size_t i = 0; facts->trace && i < shortlist.count; i++) {
        struct match match = rule_match(shortlist_rule(&shortlist, i), subject);
        facts->trace(facts->trace_context, &subject->reading, shortlist_rule(&shortlist, i), &match);
    }
    return verdict;
}
