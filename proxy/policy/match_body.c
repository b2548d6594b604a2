/*
 * A rule's conditions on the body. A request is decided again at each address, at the moment of sending and
 * after each reload, when its body may be gone, so what a rule concludes is kept with the request.
 */
#include "condition.h"

#include "keygate/base/shortage.h"

struct conclusion {
    uint64_t fingerprint;
    struct match match;
};

/* If all match, the culprit is that of the last to name one, which is the most exact. */
static struct match conclude(const struct rule *rule, const struct facts *facts, bool is_wide)
{
    struct match outcome = MATCHES;
    for (size_t i = 0; i < rule->conditions.count; i++) {
        const struct condition *condition = &rule->conditions.items[i];
        if (!condition->kind->conclude)
            continue;
        struct match match = condition->kind->conclude(condition->data, rule, facts, is_wide);
        if (match.mismatch || match.is_set_up)
            return match;
        if (match.culprit.key)
            outcome = match;
    }
    return outcome;
}

/* A fingerprint covers the names of variables. Their values are the sandbox's, and so outlast the request. */
static struct match recall_or_conclude(const struct rule *rule, const struct facts *facts, bool is_wide)
{
    struct inspection *body = facts->body;
    uint64_t fingerprint = rule->body.fingerprint ^ (is_wide ? 2U : 0U);
    struct conclusion conclusion;
    for (struct slice kept = buffer_slice(&body->conclusions), one;
         slice_take(&kept, sizeof conclusion, &one);) {
        memcpy(&conclusion, one.ptr, sizeof conclusion);
        if (conclusion.fingerprint == fingerprint)
            return conclusion.match;
    }
    conclusion.fingerprint = fingerprint;
    bool is_whole = HAD_MEMORY_FOR(conclusion.match = conclude(rule, facts, is_wide));
    if (is_whole && conclusion.match.obstacle.kind != OBSTACLE_UNSEEN)
        buffer_add(&body->conclusions, (struct slice){ (const char *)&conclusion, sizeof conclusion });
    return conclusion.match;
}

struct match rule_match_body(const struct rule *rule, const struct subject *subject)
{
    bool bars_set_up = false;
    for (size_t i = 0; i < rule->conditions.count; i++) {
        const struct condition *condition = &rule->conditions.items[i];
        if (condition->kind->reads != READS_BODY)
            continue;
        struct match of_head = condition->kind->match(condition->data, rule, subject);
        if (of_head.mismatch || of_head.is_set_up)
            return of_head;
        bars_set_up |= of_head.bars_set_up;
    }
    struct match match = recall_or_conclude(rule, subject->facts, matches_widely(rule, subject));
    match.is_set_up &= !bars_set_up;
    return match;
}
