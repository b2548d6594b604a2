#include "keygate/policy/lint.h"

#include "loader.h"
#include "policy/index.h"
#include "policy/overlap.h"

#include <libpsl.h>
#include <stdio.h>
#include <stdlib.h>

static bool grants_as_much(const struct rule *later, const struct rule *earlier)
{
    for (size_t i = 0; i < earlier->credentials.count; i++) {
        if (!credentials_contain(later->credentials, earlier->credentials.items[i]))
            return false;
    }
    return true;
}

/* A narrow rule before a wide one has a point if it treats its requests differently, or the wide one is kept
 * back. */
static bool makes_pointless(const struct profile *profile, const struct rule *later,
                            const struct rule *earlier)
{
    bool is_special = earlier->networks.count > 0 || earlier->allows_websocket || earlier->capture.name ||
                      earlier->log_query.count > 0 || earlier->rewrites_page_links ||
                      earlier->exposes != later->exposes || earlier->effect != later->effect ||
                      rule_has_limits(earlier);
    bool is_graded = profile->for_effect[later->effect] != DECISION_ALLOW || rule_has_limits(later) ||
                     (earlier->effect && !earlier->service && later->effect > earlier->effect);
    return decision_forwards(earlier->action) && !is_graded &&
           (!is_special || rule_has_finer_conditions(earlier)) && grants_as_much(later, earlier) &&
           rule_covers(later, earlier) && !rule_covers(earlier, later);
}

/* A rule that covers this one matches its first host and path, so the index can find it. */
static void find_rivals(const struct profile *profile, const struct rule *rule, struct shortlist *rivals)
{
    const struct host_pattern *pattern = &rule->hosts.items[0];
    struct host host = { .is_ip = pattern->kind == HOST_RANGE, .ip = pattern->range.ip };
    snprintf(host.name, sizeof host.name, "%s%.251s", pattern->kind == HOST_BELOW ? "*." : "", pattern->name);
    shortlist_find(profile, &host, NULL,
                   rule->paths.count > 0 ? rule->paths.items[0].readings[0] : SLICE("/"), rivals);
}

static void lint_order(const struct profile *profile, size_t position, struct diagnostics *diagnostics)
{
    const struct rule *rule = profile->rules.items[position];
    struct shortlist rivals;
    find_rivals(profile, rule, &rivals);
    for (size_t i = 0; i < rivals.count; i++) {
        const struct rule *rival = shortlist_rule(&rivals, i);
        bool denies = rival->action == DECISION_DENY, is_earlier = shortlist_position(&rivals, i) < position;
        if (rival == rule || (rule->service && rival->service))
            continue;
        /* A deny is how one turns off a part of a preset. */
        if ((denies ? !rule->service : is_earlier) && rule_covers(rival, rule)) {
            diagnostics_warn(diagnostics, rule->location,
                             "in profile '%s', rule '%s' is shadowed: '%s' %s all that it matches",
                             profile->name, rule->name, rival->name,
                             denies ? "denies" : "comes first, and matches");
            return;
        }
        if (!denies && !is_earlier && makes_pointless(profile, rival, rule)) {
            diagnostics_warn(
                diagnostics, rule->location,
                "in profile '%s', the conditions of rule '%s' are pointless: the later rule '%s' allows "
                "what they leave out",
                profile->name, rule->name, rival->name);
            return;
        }
    }
}

static void lint_capture(const struct profile *profile, const struct rule *rule,
                         struct diagnostics *diagnostics)
{
    struct shortlist rivals;
    find_rivals(profile, rule, &rivals);
    const char *wider = profile->fallback != DECISION_DENY ? "default" : NULL;
    for (size_t i = 0; i < rivals.count; i++) {
        const struct rule *rival = shortlist_rule(&rivals, i);
        if (rival->action != DECISION_DENY && !rival->capture.name && rival->paths.count == 0 &&
            rule_spans(rival, rule))
            wider = rival->name;
    }
    if (wider)
        diagnostics_warn(
            diagnostics, rule->location,
            "in profile '%s', '%s' allows the other paths of the host that rule '%s' captures from; any of them that gives tokens gives real ones",
            profile->name, wider, rule->name);
}

static void lint_rule(const struct rule *rule, millis now, const psl_ctx_t *suffixes,
                      struct diagnostics *diagnostics)
{
    if (rule->until <= now)
        diagnostics_warn(diagnostics, rule->location, "rule '%s' lapsed at %s", rule->name,
                         time_format(rule->until).text);
    for (size_t i = 0; suffixes && rule->action != DECISION_DENY && i < rule->hosts.count; i++) {
        const struct host_pattern *host = &rule->hosts.items[i];
        if (host->kind == HOST_BELOW && !rule_host_template(rule, i) &&
            psl_is_public_suffix2(suffixes, host->name, PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE))
            diagnostics_warn(
                diagnostics, rule->location,
                "rule '%s' allows %s.%s, which is a public suffix: anyone can get a name under it",
                rule->name, host_pattern_wildcard(host), host->name);
    }
}

static bool is_credential_used(const struct policy *policy, const struct credential *credential)
{
    bool is_used = credential_is_captured(credential);
    for (size_t i = 0; i < policy->profiles.count; i++)
        is_used |= credentials_contain(policy->profiles.items[i]->credentials, credential);
    return is_used;
}

static bool is_service_listed(const struct policy *policy, const struct service *service)
{
    for (size_t i = 0; i < policy->profiles.count; i++) {
        const struct services *listed = &policy->profiles.items[i]->services;
        for (size_t j = 0; j < listed->count; j++) {
            if (listed->items[j] == service)
                return true;
        }
    }
    return false;
}

static int by_address(const void *one, const void *other)
{
    uintptr_t a = (uintptr_t) * (const struct rule *const *)one,
              b = (uintptr_t) * (const struct rule *const *)other;
    return (a > b) - (a < b);
}

/* A rule whose credential is unused has had its warning. */
static bool has_unused_credential(const struct policy *policy, const struct rule *rule)
{
    for (size_t i = 0; i < rule->credentials.count; i++) {
        if (!is_credential_used(policy, rule->credentials.items[i]))
            return true;
    }
    return false;
}

static void lint_unlisted_rules(const struct policy *policy, struct diagnostics *diagnostics)
{
    struct arena arena = { 0 };
    struct rules listed = { 0 };
    size_t size = sizeof(const struct rule *);
    for (size_t i = 0; i < policy->profiles.count; i++) {
        const struct rules *rules = &policy->profiles.items[i]->rules;
        for (size_t j = 0; j < rules->count; j++)
            ARENA_PUSH(&arena, &listed, rules->items[j]);
    }
    if (listed.count > 0)
        qsort(listed.items, listed.count, size, by_address);
    for (size_t i = 0; !arena.failed && i < policy->rules.count; i++) {
        const struct rule *rule = policy->rules.items[i];
        bool is_listed = listed.count > 0 && bsearch(&rule, listed.items, listed.count, size, by_address);
        if (!is_listed && !rule->service && !has_unused_credential(policy, rule))
            diagnostics_warn(diagnostics, rule->location,
                             "rule '%s' has no effect: no profile lists it under 'rules'", rule->name);
    }
    arena_free(&arena);
}

static bool lacks_prices(const struct policy *policy, const struct budgets *budgets)
{
    for (size_t i = 0; i < budgets->count; i++) {
        if (budgets->items[i].unit == UNIT_MONEY)
            return !policy_has_prices(policy);
    }
    return false;
}

static void lint_credential(const struct policy *policy, const struct credential *credential,
                            struct diagnostics *diagnostics)
{
    struct location location = named_location(&policy->named_credentials, credential->name);
    /* A service's own credential has its name, and is covered by the service's warning. */
    const struct service *service = policy_service(policy, credential->name);
    if (!is_credential_used(policy, credential) && (!service || is_service_listed(policy, service)))
        diagnostics_warn(diagnostics, location, "credential '%s' is unused: no rule of any profile names it",
                         credential->name);
    if (lacks_prices(policy, &credential->budgets))
        diagnostics_warn(diagnostics, location, "the budget of credential '%s' " NEEDS_PRICES,
                         credential->name);
    for (size_t i = 0; i < credential->hosts.count; i++) {
        const struct host_pattern *host = &credential->hosts.items[i];
        if (host->kind == HOST_ANY || host->kind == HOST_BELOW)
            diagnostics_warn(
                diagnostics, location,
                "credential '%s' is bound to the wildcard host %s%s%s, so whoever runs any such host can "
                "be sent its key",
                credential->name, host_pattern_wildcard(host), host->kind == HOST_BELOW ? "." : "",
                host->name);
    }
}

void policy_lint(const struct policy *policy, millis now, struct diagnostics *diagnostics)
{
    psl_ctx_t *suffixes = psl_latest(NULL);
    for (size_t i = 0; i < policy->rules.count; i++)
        lint_rule(policy->rules.items[i], now, suffixes, diagnostics);
    psl_free(suffixes);
    lint_unlisted_rules(policy, diagnostics);
    for (size_t i = 0; i < policy->credentials.count; i++)
        lint_credential(policy, policy->credentials.items[i], diagnostics);
    for (size_t i = 0; i < policy->services.count; i++) {
        const struct service *service = policy->services.items[i];
        if (service->preset && !is_service_listed(policy, service))
            diagnostics_warn(diagnostics, service->location,
                             "service '%s' has no effect: no profile lists it under 'rules'", service->name);
    }
    for (size_t i = 0; i < policy->profiles.count; i++) {
        const struct profile *profile = policy->profiles.items[i];
        if (lacks_prices(policy, &profile->budgets))
            diagnostics_warn(diagnostics, named_location(&policy->named_profiles, profile->name),
                             "the budget of profile '%s' " NEEDS_PRICES, profile->name);
        for (size_t j = 0; j < profile->rules.count; j++) {
            if (profile->rules.items[j]->action != DECISION_DENY)
                lint_order(profile, j, diagnostics);
            if (profile->rules.items[j]->capture.name && profile->rules.items[j]->paths.count > 0)
                lint_capture(profile, profile->rules.items[j], diagnostics);
        }
    }
}
