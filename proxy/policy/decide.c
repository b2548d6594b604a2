#include "match.h"

const char *decision_name(enum decision decision)
{
    static const char *const names[] = {
        [DECISION_DENY] = "deny",
        [DECISION_ALLOW] = "allow",
        [DECISION_LOG] = "log",
        [DECISION_TUNNEL] = "tunnel",
    };
    return names[decision];
}

const char *effect_name(enum effect effect)
{
    static const char *const names[] = { "read", "draft", "submit", "irreversible" };
    return names[effect];
}

void verdict_refuse(struct verdict *verdict, struct refusal refusal)
{
    verdict->decision = DECISION_DENY;
    verdict->refusal = refusal;
    verdict->granted_count = 0;
}

static enum effect effect_of(const struct request *request)
{
    struct slice method = request->method,
                 other = request->method_override.len ? request->method_override : method;
    if (slice_equal(method, SLICE("DELETE")) || slice_equal(other, SLICE("DELETE")))
        return EFFECT_IRREVERSIBLE;
    return method_is_safe(method) && method_is_safe(other) && !request->wants_websocket ? EFFECT_READ
                                                                                        : EFFECT_SUBMIT;
}

/* Any deny wins; otherwise the first listed. */
static const struct rule *choose_rule(const struct profile *profile, const struct request *request,
                                      const struct reading *reading, const struct facts *facts)
{
    const struct rule *chosen = NULL;
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = profile->rules.items[i];
        bool could_win = !chosen || (rule->action == DECISION_DENY && chosen->action != DECISION_DENY);
        if (!could_win && !facts->trace)
            continue;
        enum mismatch mismatch = rule_match(rule, request, reading, facts->address);
        if (facts->trace)
            facts->trace(facts->trace_context, reading, rule, mismatch);
        if (could_win && mismatch == MISMATCH_NONE)
            chosen = rule;
    }
    return chosen;
}

static struct refusal check_address(const struct rule *rule, const struct candidate *address)
{
    const struct ip *ip = &address->endpoint.ip;
    if (address->is_ours || ip_is_unspecified(ip))
        return REFUSE(PRIVATE_ADDRESS, "the address leads to keygate itself");
    if (address->pinned || ip_is_public(ip))
        return NO_REFUSAL;
    for (size_t i = 0; rule && i < rule->networks.count; i++) {
        if (cidr_contains(&rule->networks.items[i], ip))
            return NO_REFUSAL;
    }
    return REFUSE(PRIVATE_ADDRESS, "the host is at a private address");
}

/* Limits refuse. They never pass a request on to a later rule. */
static struct refusal check_limits(const struct rule *rule, const struct request *request,
                                   struct slice method, const struct facts *facts)
{
    if (method_echoes(method) && !(rule && rule_lists_method(rule, method)))
        return REFUSE(DENIED, "TRACE needs a rule that names it");
    if (request->wants_websocket && !(rule && rule->allows_websocket))
        return REFUSE(DENIED, "WebSocket needs a rule with 'websocket = yes'");
    if (request->is_tunnel && !(rule && rule->action == DECISION_TUNNEL))
        return REFUSE(NO_RULE, "no rule allows a tunnel");
    if (request->length != 0 &&
        (slice_equal(request->method, SLICE("GET")) || slice_equal(request->method, SLICE("HEAD"))))
        return REFUSE(UNINSPECTABLE_BODY, "GET and HEAD take no body");
    return facts->address ? check_address(rule, facts->address) : NO_REFUSAL;
}

static struct verdict decide_reading(const struct profile *profile, const struct request *request,
                                     const struct reading *reading, const struct facts *facts)
{
    const struct origin *origin = &request->origin;
    const struct rule *rule = choose_rule(profile, request, reading, facts);
    bool usual_port = origin->port == 80 || origin->port == 443;
    struct verdict verdict = {
        .rule = rule,
        .decision = rule         ? rule->action
                    : usual_port ? profile->fallback
                                 : DECISION_DENY,
    };
    struct refusal refusal = verdict.decision != DECISION_DENY
                                 ? check_limits(rule, request, reading->method, facts)
                             : rule ? REFUSE(DENIED, "a rule denies it")
                                    : REFUSE(NO_RULE, "no rule allows it");
    if (refusal.code) {
        verdict_refuse(&verdict, refusal);
        return verdict;
    }
    for (size_t i = 0; rule && i < rule->credentials.count && !method_echoes(reading->method); i++) {
        if (credential_is_bound(rule->credentials.items[i], origin))
            verdict.granted[verdict.granted_count++] = rule->credentials.items[i];
    }
    return verdict;
}

static void keep_shared_grants(struct verdict *verdict, struct verdict *other)
{
    size_t kept = 0;
    for (size_t i = 0; i < verdict->granted_count; i++) {
        if (credentials_contain(verdict_granted(other), verdict->granted[i]))
            verdict->granted[kept++] = verdict->granted[i];
    }
    verdict->granted_count = kept;
}

static bool agree(struct verdict one, struct verdict other)
{
    size_t granted = one.granted_count;
    keep_shared_grants(&one, &other);
    return one.decision == other.decision && one.granted_count == granted && other.granted_count == granted;
}

static unsigned path_steps_that_matter(const struct profile *profile, const struct request *request)
{
    unsigned steps = path_ambiguities(request->path);
    for (size_t i = 0; i < profile->rules.count; i++)
        steps |= profile->rules.items[i]->path_ambiguities;
    return steps;
}

static struct verdict decide_method(const struct profile *profile, const struct request *request,
                                    struct slice method, const struct facts *facts)
{
    unsigned steps = path_steps_that_matter(profile, request);
    if (steps == 0 && !slice_has(request->path, '%'))
        return decide_reading(profile, request, &(struct reading){ method, request->path, 0 }, facts);

    struct verdict first = { 0 };
    struct refusal doubt = NO_REFUSAL;
    struct buffer path = { 0 };
    for (unsigned subset = 0; subset <= steps && !doubt.code; subset++) {
        if (subset & ~steps)
            continue;
        buffer_truncate(&path, 0);
        path_read(request->path, subset, &path);
        struct verdict verdict =
            decide_reading(profile, request, &(struct reading){ method, buffer_slice(&path), subset }, facts);
        if (subset == 0)
            first = verdict;
        if (path.failed)
            doubt = OUT_OF_MEMORY;
        else if (!agree(first, verdict))
            doubt =
                REFUSE(AMBIGUOUS_PATH, "servers read this path in ways that the rules decide differently");
    }
    buffer_free(&path);
    return doubt.code ? (struct verdict){ .decision = DECISION_DENY, .refusal = doubt } : first;
}

static struct verdict decide(const struct profile *profile, const struct request *request,
                             const struct facts *facts)
{
    struct refusal refusal = request->refusal.code ? request->refusal : facts->standing;
    if (refusal.code || !profile)
        return (struct verdict){
            .decision = DECISION_DENY,
            .refusal =
                refusal.code ? refusal : REFUSE(DENIED, "this sandbox's profile is no longer in the policy"),
        };

    struct verdict verdict = decide_method(profile, request, request->method, facts);
    if (verdict.decision == DECISION_DENY || request->method_override.len == 0)
        return verdict;
    /* The origin may run either method, so both must pass, and the less trusted outcome stands. */
    struct verdict other = decide_method(profile, request, request->method_override, facts);
    keep_shared_grants(&verdict, &other);
    return other.decision == DECISION_ALLOW ? verdict : other;
}

bool policy_tunnels(const struct profile *profile, const struct origin *target)
{
    struct request request = request_for_tunnel(target);
    return decide(profile, &request, &(struct facts){ 0 }).decision == DECISION_TUNNEL;
}

struct verdict policy_decide(const struct profile *profile, const struct request *request,
                             const struct facts *facts)
{
    struct verdict verdict = decide(profile, request, facts);
    verdict.effect = effect_of(request);
    return verdict;
}
