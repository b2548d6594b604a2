/* Why the rules refused a request, for its answer, its log line and the summary of `keygate run`. */
#pragma once

#include "steps.h"

#include "keygate/policy/diagnosis.h"

struct explanation {
    struct diagnosis
        diagnosis;      /* points into the policy, so it lasts only until the `request` line is made */
    struct buffer text; /* the diagnosis as the sandbox is told it */
    bool needs_edit;    /* `keygate allow` would not help, so it is not suggested */
    bool is_background; /* the agent is known to work without this request */
};

/* Works it out from the verdict. The body must still be held. */
void explanation_make(struct exchange *exchange);
void explanation_drop_diagnosis(struct exchange *exchange);
void explanation_free(struct exchange *exchange);

/* Whether refusals of such requests are expected, so that they are neither recorded nor held against it. */
bool explanation_is_noise(const struct exchange *exchange);
/* Whether this refusal is no news to a person. Unlike the above, that excludes a body that could not be read.
 */
bool explanation_is_quiet(const struct exchange *exchange);
