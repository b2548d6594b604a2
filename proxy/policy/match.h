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

/* match_body.c. A value is kept whole or not at all, since a part of a key could not be masked. */
enum { CULPRIT_MAX = 200 };
struct culprit culprit_keep(struct inspection *body, enum mismatch key, size_t condition, struct slice value);
struct match rule_match_body(const struct rule *rule, const struct subject *subject);

/* match_graphql.c. If the request is within the scope, `body` notes where its response will have ids. */
struct match scope_match(const struct graphql_scope *scope, const struct facts *facts);
/* Matches if a GraphQL field that is among the masked names has an alias. */
struct match masked_alias_match(struct slice masked, struct inspection *body);

/* match_fields.c. `document` is for JSON; without one, the conditions are a form's. */
struct match fields_match(const struct field_conditions *conditions, bool is_wide, struct inspection *body,
                          const struct slice *document, struct slice values);
bool headers_match(const struct field_conditions *conditions, bool is_wide, struct fields fields,
                   struct slice values);

#define MATCHES ((struct match){ .mismatch = MISMATCH_NONE })
#define DIFFERS_IN(name) ((struct match){ .mismatch = MISMATCH_##name })

static inline struct match match_obstructed(struct obstacle obstacle)
{
    return (struct match){ .mismatch = MISMATCH_BODY, .obstacle = obstacle };
}
