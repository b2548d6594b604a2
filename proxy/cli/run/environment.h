/* The environment that `keygate run` gives its command, and what the user should know about it. */
#pragma once

#include "cli/command.h"

#include "keygate/jail/jail.h"
#include "keygate/jail/variables.h"

/* `jail` is NULL for --no-jail. It refuses to pass on a stored key. */
MUST_USE bool run_environment_make(const struct invocation *invocation, const json_t *sandbox,
                                   struct jail *jail, struct variables *variables, struct error *error);
void run_environment_warn(const json_t *sandbox, const struct variables *variables);
