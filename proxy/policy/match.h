/* Whether one rule's conditions hold. Where a request leaves room for doubt, an allow matches less and a deny
 * more. */
#pragma once

#include "fill.h"

#include "keygate/policy/decide.h"

/* One reading of one request. `facts->body` is set. */
struct subject {
    const struct request *request;
    struct reading reading;
    const struct facts *facts;
    bool is_to_pass;     /* so any rule must match as an allow would */
    bool speaks_graphql; /* some rule has `graphql` for this URL; known only where a rule masks */
};

/* A rule that holds a request back matches as a deny does. */
static inline bool matches_widely(const struct rule *rule, const struct subject *subject)
{
    return !decision_forwards(rule->action) && !subject->is_to_pass;
}

struct match rule_match(const struct rule *rule, const struct subject *subject);
/* As if it were an allow. */
struct match rule_match_narrowly(const struct rule *rule, const struct subject *subject);
/* Whether the request is for one of its paths on one of its hosts, by any port, case or trailing slash. */
bool rule_could_mean_url(const struct rule *rule, const struct subject *subject);
/* Its host and path alone. */
bool rule_covers_url(const struct rule *rule, const struct subject *subject);
bool rule_lists_method(const struct rule *rule, struct slice method);

/* The rule's conditions on the body, of which it must have some. */
struct match rule_match_body(const struct rule *rule, const struct subject *subject);

#define MATCHES ((struct match){ .mismatch = MISMATCH_NONE })
#define DIFFERS_IN(name) ((struct match){ .mismatch = MISMATCH_##name })
/* The condition cannot tell, since the part of the head that it reads is not known. */
#define UNSEEN_BY(name) ((struct match){ .mismatch = MISMATCH_##name, .obstacle = OBSTACLE(UNSEEN, NULL) })
/* It matches, as a protocol's own traffic. The rule's later conditions are not asked. */
#define SET_UP ((struct match){ .is_set_up = true })

/* The body could not be read. */
static inline struct match match_obstructed(struct obstacle obstacle)
{
    return (struct match){ .mismatch = MISMATCH_BODY, .obstacle = obstacle };
}
