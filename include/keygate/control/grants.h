/* Standing grants. Each is in its sandbox's list, where it stays for as long as the sandbox is kept. */
#pragma once

#include "keygate/control/changes.h"

/* By its id in decimal. NULL if there is none. */
struct grant *grant_named(const struct state *state, const char *name);
/* Takes one use of a counted grant, durably. It ends with USES_EXHAUSTED if others have had them all. */
MUST_USE struct control_task *control_task_to_spend(struct sandbox *sandbox, const struct grant *grant);
/* Reads the scope, effect, expiry and uses from `wanted`. NULL on failure. */
MUST_USE struct grant *change_grant_create(struct control *control, struct change *change,
                                           struct sandbox *sandbox, const struct grant *wanted);
MUST_USE bool change_grant_revoke(struct control *control, struct change *change, struct sandbox *sandbox,
                                  struct grant *grant);
