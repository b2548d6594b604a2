/* Standing grants. Each is in its sandbox's list, where it stays for as long as the sandbox is kept. */
#pragma once

#include "keygate/control/changes.h"

/* The grant whose id is `name`, in decimal. NULL if there is none. */
struct grant *grant_named(const struct state *state, const char *name);
/* A task that stores one use of a counted grant. Its outcome is USES_EXHAUSTED if none is left. */
MUST_USE struct control_task *control_task_to_spend(struct sandbox *sandbox, const struct grant *grant);
/* Creates a grant with the scope, effect, expiry and uses in `wanted`. NULL on failure. */
MUST_USE struct grant *change_grant_create(struct control *control, struct change *change,
                                           struct sandbox *sandbox, const struct grant *wanted);
/* Revokes a grant, and ends the streams that passed under it. */
MUST_USE bool change_grant_revoke(struct control *control, struct change *change, struct sandbox *sandbox,
                                  struct grant *grant);
