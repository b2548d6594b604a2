/* Why the rules refused a request, in more detail than its code gives, and what would allow it. It is pure.
 */
#pragma once

#include "keygate/policy/decide.h"

/* It points into the policy and the inspection. */
struct diagnosis {
    /* The deny rule that matched, or else the rule for this URL that came nearest to matching; or NULL. */
    const struct rule *rule;
    struct match match;
    struct slice value; /* of the match's culprit */
    /* A rule that would match, from a group of one of the profile's services that the profile does not list.
     */
    const struct rule *remedy;
    const struct rule *remedy_push; /* the rule of that group that says which refs may be pushed, or NULL */
    const struct rule *reader;      /* the rule that could not read the body, or NULL */
    bool is_over_max_inspect;
};

/* `verdict` is what policy_decide() gave for the other three, and `facts->body` is set. */
struct diagnosis policy_diagnose(const struct profile *profile, const struct request *request,
                                 const struct facts *facts, const struct verdict *verdict);

/* Whether a new rule would only get round a condition of the nearest one, so that `keygate allow` adds none.
 */
bool diagnosis_needs_edit(const struct diagnosis *diagnosis);

/*
 * Appends whole sentences, or nothing. `values` are the sandbox's. With NULL, the text is fit for the log: it
 * has none of those, and of the body only the names that the log keeps as `operation`.
 */
void diagnosis_write(const struct diagnosis *diagnosis, const struct slice *values, struct buffer *out);
