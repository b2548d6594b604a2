/* Parts between form feeds: a policy, the content of any file that it names, then requests to decide. */
#include "pretence.h"

#include "keygate/brief/brief.h"
#include "keygate/policy/decide.h"
#include "keygate/policy/lint.h"

#define NOW ((millis)1900000000 * SECOND)
#define SEPARATOR SLICE("\f")

enum { PROFILES_TRIED = 3, REQUESTS_TRIED = 4 };

static void ignore(void *context, const struct reading *reading, const struct rule *rule,
                   const struct match *match)
{
    (void)context;
    (void)reading;
    (void)rule;
    (void)match;
}

static struct verdict decide(const struct profile *profile, struct specimen specimen, struct facts facts)
{
    struct inspection inspection = specimen_inspect(specimen);
    facts.body = &inspection;
    facts.body_bytes = specimen.body.len;
    struct verdict verdict = policy_decide(profile, specimen.request, &facts);
    struct verdict again = policy_decide(profile, specimen.request, &facts);
    HOLDS(again.decision == verdict.decision && again.rule == verdict.rule);
    inspection_free(&inspection);
    return verdict;
}

static void check_request(const struct profile *profile, struct specimen specimen,
                          const struct candidate *address)
{
    struct facts facts = {
        .now = NOW, .ceiling = EFFECT_IRREVERSIBLE, .values = SLICE("team=a\n"), .address = address
    };
    struct verdict verdict = decide(profile, specimen, facts);
    HOLDS((verdict.decision == DECISION_DENY) == (verdict.refusal.code != REFUSAL_NONE));
    HOLDS(verdict.needs == NEEDS_NOTHING);
    for (size_t i = 0; i < verdict.credential_count; i++)
        HOLDS(specimen.request->origin.tls &&
              credential_is_bound(verdict.credentials[i], &specimen.request->origin));

    facts.trace = ignore; /* so that every rule is tried, and not only those that the index gives */
    struct verdict unindexed = decide(profile, specimen, facts);
    HOLDS(unindexed.decision == verdict.decision && unindexed.rule == verdict.rule);
    HOLDS(unindexed.refusal.code == verdict.refusal.code &&
          unindexed.credential_count == verdict.credential_count);

    if (!address && decision_needs_person(verdict.decision)) {
        json_t *brief =
            brief_new(verdict.rule, verdict.effect, specimen.request, specimen.body, INSPECTION_LIMIT);
        HOLDS(json_is_string(json_object_get(brief, "impact")));
        json_decref(brief);
    }
}

static void check_requests(const struct policy *policy, struct slice requests)
{
    /* It is only judged: nothing here connects. */
    struct candidate address = { .endpoint = { ip_from_v4("\x0a\0\0\x07"), 443 }, .whose = { "SE", 64500 } };
    for (size_t r = 0; r < REQUESTS_TRIED && requests.len > 0; r++) {
        struct specimen specimen;
        if (!specimen_read(take_part(&requests, SEPARATOR), &specimen))
            continue;
        for (size_t p = 0; p < size_min(policy->profiles.count, PROFILES_TRIED); p++) {
            check_request(policy->profiles.items[p], specimen, NULL);
            check_request(policy->profiles.items[p], specimen, &address);
        }
    }
}

void fuzz_policy(struct slice input)
{
    struct slice text = take_part(&input, SEPARATOR);
    struct diagnostics diagnostics = { 0 };
    pretend_files(take_part(&input, SEPARATOR));
    struct policy *policy = policy_compile("/conf/keygate.ini", text, &diagnostics);
    HOLDS((policy != NULL) == (diagnostics.errors == 0));
    if (policy) {
        policy_lint(policy, NOW, &diagnostics);
        HOLDS(diagnostics.errors == 0);
        check_requests(policy, input);
    }
    for (size_t i = 0; i < diagnostics.count; i++)
        HOLDS(diagnostics.items[i].message[0] && diagnostics.items[i].location.file);
    policy_free(policy);
    diagnostics_free(&diagnostics);
}
