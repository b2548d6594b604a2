/* Deciding a logged request again, under another policy, with no more than the log kept of it. */
#pragma once

#include "keygate/audit/filter.h"
#include "keygate/control/state.h"
#include "keygate/policy/diagnosis.h"

#include <jansson.h>

struct replayed {
    const char *missing; /* "body", "query", "headers", "address", "path" or "values" if it cannot be judged
                            without that; or NULL */
    struct verdict verdict;
};

/* Whether the policy alone decided this `request` line, and not the state of a sandbox or key, or a fault. */
bool logged_is_policy_decision(const json_t *line);

/* `state` needs only a policy and its databases. The line may have been given its response's `address`. */
struct replayed replay(const struct state *state, const json_t *line, millis now);
/* Its nearest rule and its remedy, supposing that no rule allows it. The diagnosis has no value. */
struct diagnosis replay_diagnosis(const struct state *state, const json_t *line, millis now);
