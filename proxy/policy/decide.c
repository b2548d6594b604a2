/* An origin may read a request's path and method in several ways. All are decided, and must agree. */
#include "choose.h"

#include "keygate/policy/variables.h"

void verdict_refuse(struct verdict *verdict, struct refusal refusal)
{
    verdict->decision = DECISION_DENY;
    verdict->refusal = refusal;
    verdict->credential_count = 0;
}

static struct verdict refused(struct refusal refusal, const struct request *request)
{
    return (struct verdict){ .refusal = refusal, .effect = effect_by_method(request, request->method) };
}

static void keep_shared_grants(struct verdict *verdict, struct verdict *other)
{
    size_t kept = 0;
    for (size_t i = 0; i < verdict->credential_count; i++) {
        if (credentials_contain(verdict_credentials(other), verdict->credentials[i]))
            verdict->credentials[kept++] = verdict->credentials[i];
    }
    verdict->credential_count = kept;
}

/* Only one rule's limits are applied, so the other reading must not fall under different ones. */
static bool are_limited_alike(const struct verdict *one, const struct verdict *other)
{
    if (one->grant && other->grant && one->grant != other->grant)
        return false;
    return one->rule == other->rule || one->awaits_address || other->awaits_address ||
           (!rule_has_limits(one->rule) && !rule_has_limits(other->rule));
}

static bool agree(struct verdict one, struct verdict other)
{
    if (one.refusal.code || other.refusal.code)
        return one.decision == other.decision;
    size_t count = one.credential_count;
    keep_shared_grants(&one, &other);
    return one.awaits_address || other.awaits_address ||
           (one.decision == other.decision && one.credential_count == count &&
            other.credential_count == count && are_limited_alike(&one, &other));
}

/* What is not stated may come to a denial. */
static enum secret_action stricter_on_secrets(enum secret_action one, enum secret_action other)
{
    enum secret_action higher = one > other ? one : other;
    return (one && other) || higher >= SECRETS_MASK ? higher : SECRETS_UNSTATED;
}

static void assume_the_worse(struct verdict *verdict, const struct verdict *other)
{
    verdict->effect = other->effect > verdict->effect ? other->effect : verdict->effect;
    verdict->exposes |= other->exposes;
    verdict->secrets = stricter_on_secrets(verdict->secrets, other->secrets);
    verdict->is_guarded |= other->is_guarded;
    verdict->in_trifecta |= other->in_trifecta;
    verdict->grant = verdict->grant ? verdict->grant : other->grant;
    verdict->awaits_address |= other->awaits_address;
    verdict->capture = verdict->capture ? verdict->capture : other->capture;
    for (size_t i = 0; i < MASK_RULES_MAX && other->masks[i]; i++)
        verdict_add_mask(verdict, other->masks[i]);
    verdict->speaks_mcp |= other->speaks_mcp;
    verdict->counts_usage |= other->counts_usage;
    verdict->is_set_up &= other->is_set_up;
}

/* The less trusted of two outcomes, with only the keys that both grant. `one` is not a refusal. */
static struct verdict stricter_of(struct verdict one, struct verdict other, const char *if_limits_differ)
{
    if (!other.refusal.code && !are_limited_alike(&one, &other))
        verdict_refuse(&other, REFUSE(DENIED, if_limits_differ));
    keep_shared_grants(&one, &other);
    keep_shared_grants(&other, &one);
    assume_the_worse(&one, &other);
    assume_the_worse(&other, &one);
    return decision_stricter(one.decision, other.decision) == one.decision ? one : other;
}

/*
 * A pattern can be read in several ways too: split at its %2F, that of a project named by two wildcards fits
 * any two segments. A request that no rule lists as written stays unlisted if `other`, its verdict under
 * `steps`, could only favour it by such a pattern.
 */
static bool stays_unlisted(const struct verdict *written, const struct verdict *other, unsigned steps)
{
    if (written->rule || !other->rule || !(other->rule->path_ambiguities & steps))
        return false;
    if (!written->refusal.code && rule_has_limits(other->rule))
        return false; /* it would go on uncounted */
    return decision_stricter(written->decision, other->decision) == written->decision;
}

/* `pattern_steps` change some patterns but not the path. They leave no doubt of what is asked for, so they
 * can only make the verdict stricter. */
static struct verdict decide_patterns(const struct profile *profile, struct subject subject,
                                      unsigned pattern_steps)
{
    unsigned path_steps = subject.reading.path_steps;
    struct verdict verdict = decide_reading(profile, &subject);
    for (unsigned subset = 1; subset <= pattern_steps && !verdict.refusal.code; subset++) {
        if (subset & ~pattern_steps)
            continue;
        subject.reading.path_steps = path_steps | subset;
        struct verdict other = decide_reading(profile, &subject);
        if (stays_unlisted(&verdict, &other, subset))
            assume_the_worse(&verdict, &other);
        else
            verdict = stricter_of(verdict, other, "its path falls under rules with different limits");
    }
    return verdict;
}

static struct verdict decide_method(const struct profile *profile, const struct request *request,
                                    struct slice method, const struct facts *facts)
{
    struct subject subject = { request, { method, request->path, 0 }, facts, false, false };
    unsigned steps = path_ambiguities(request->path), pattern_steps = profile->path_ambiguities & ~steps;
    if (steps == 0 && !slice_has(request->path, '%'))
        return decide_patterns(profile, subject, pattern_steps);

    struct verdict first = { 0 };
    struct refusal doubt = NO_REFUSAL;
    struct buffer path = { 0 };
    for (unsigned subset = 0; subset <= steps && !doubt.code && !first.needs; subset++) {
        if (subset & ~steps)
            continue;
        buffer_truncate(&path, 0);
        path_read(request->path, subset, &path);
        subject.reading = (struct reading){ method, buffer_slice(&path), subset };
        struct verdict verdict = decide_patterns(profile, subject, pattern_steps);
        if (subset == 0 || verdict.needs)
            first = verdict;
        if (path.failed)
            doubt = OUT_OF_MEMORY;
        else if (!agree(first, verdict) && !stays_unlisted(&first, &verdict, subset))
            doubt =
                REFUSE(AMBIGUOUS_PATH, "servers read this path in ways that the rules decide differently");
        assume_the_worse(&first, &verdict);
    }
    buffer_free(&path);
    return doubt.code ? refused(doubt, request) : first;
}

/* The origin may run either method, so both must pass, and the less trusted outcome stands. */
static struct verdict decide_methods(const struct profile *profile, const struct request *request,
                                     const struct facts *facts)
{
    struct verdict verdict = decide_method(profile, request, request->method, facts);
    if (request->method_override.len == 0)
        return verdict;
    if (verdict.decision == DECISION_DENY) {
        assume_the_worse(&verdict,
                         &(struct verdict){ .effect = effect_by_method(request, request->method_override) });
        return verdict;
    }
    return stricter_of(verdict, decide_method(profile, request, request->method_override, facts),
                       "its method and its override fall under rules with different limits");
}

static struct verdict decide_internal(const struct request *request)
{
    bool reads = slice_equal(request->method, SLICE("GET")) || slice_equal(request->method, SLICE("HEAD"));
    if (!reads || request->wants_websocket ||
        !(slice_equal(request->path, SLICE("/")) ||
          slice_starts_with(request->path, SLICE(INTERNAL_PENDING))))
        return refused(REFUSE(NO_RULE, INTERNAL_HOST " answers only GET / and GET " INTERNAL_PENDING "ID"),
                       request);
    return (struct verdict){ .decision = DECISION_ALLOW, .effect = EFFECT_READ, .is_internal = true };
}

static struct verdict decide_own(const struct request *request, const struct candidate *address)
{
    if (address && address->is_ours)
        return refused(LEADS_TO_KEYGATE, request);
    return (struct verdict){ .decision = DECISION_ALLOW,
                             .effect = effect_by_method(request, request->method) };
}

/* With a variable unfilled, a deny rule would deny nothing. */
static bool lacks_values(const struct profile *profile, struct slice values)
{
    struct error ignored;
    return profile_needs_values(profile) && !profile_is_filled(profile, values, &ignored);
}

static bool has_budget(const struct profile *profile, const struct facts *facts,
                       const struct verdict *verdict)
{
    bool found = facts->has_own_budget || profile->budgets.count > 0;
    for (size_t i = 0; i < verdict->credential_count; i++)
        found |= verdict->credentials[i]->budgets.count > 0;
    return found;
}

/* Whether a budget has room is not known here, but the body is read now, along with the rules' conditions. */
static struct verdict with_model_call(const struct profile *profile, const struct facts *facts,
                                      struct verdict verdict)
{
    if (!facts->usage_formats || !decision_forwards(verdict.decision) || !verdict.counts_usage)
        return verdict;
    verdict.is_model_call = model_call_may_cost(facts->usage_formats, facts->body);
    bool must_read = verdict.is_model_call && !facts->is_charged && has_budget(profile, facts, &verdict);
    if (must_read && !model_call_read(facts->usage_formats, facts->body)) {
        verdict_refuse(&verdict,
                       REFUSE(UNINSPECTABLE_BODY, "a budget applies, and the body has not been read"));
        verdict.needs = NEEDS_BODY;
    }
    return verdict;
}

struct verdict policy_decide(const struct profile *profile, const struct request *request,
                             const struct facts *facts)
{
    if (request->refusal.code || facts->standing.code)
        return refused(request->refusal.code ? request->refusal : facts->standing, request);
    if (facts->is_own)
        return decide_own(request, facts->address);
    if (!profile)
        return refused(REFUSE(DENIED, "this sandbox's profile is no longer in the policy"), request);
    if (lacks_values(profile, facts->values))
        return refused(REFUSE(DENIED, "this sandbox's profile needs a --set value that is missing or unfit"),
                       request);
    if (strcmp(request->origin.host.name, INTERNAL_HOST) == 0)
        return decide_internal(request);
    if (facts->body)
        return with_model_call(profile, facts, decide_methods(profile, request, facts));

    struct inspection unseen = inspection_start(request, INT64_MAX);
    struct facts with_body = *facts;
    with_body.body = &unseen;
    struct verdict verdict = decide_methods(profile, request, &with_body);
    inspection_free(&unseen);
    return verdict;
}

bool policy_tunnels(const struct profile *profile, const struct origin *target, const struct facts *facts)
{
    if (!profile || !profile->has_tunnels)
        return false;
    struct request request = request_for_tunnel(target);
    /* What could refuse the tunnel is left to its own decision. This only finds its rule. */
    struct facts unrestricted = *facts;
    unrestricted.standing = NO_REFUSAL;
    unrestricted.ceiling = EFFECT_UNSTATED;
    unrestricted.marks = 0;
    struct verdict verdict = policy_decide(profile, &request, &unrestricted);
    return verdict.rule && verdict.rule->action == DECISION_TUNNEL;
}
