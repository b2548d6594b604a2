/* What `keygate run` does for a command that it knows as a coding agent. */
#pragma once

#include "cli/command.h"

#include "keygate/jail/jail.h"
#include "keygate/jail/variables.h"
#include "keygate/policy/agent.h"

struct run_agent {
    const char *name; /* the command's, without its folder; NULL if it is no known agent */
    struct agent known;
    struct arena arena;
};

/* The user's own file comes before the one that is built in. It prints the errors in such a file. */
MUST_USE bool run_agent_find(const struct invocation *invocation, struct run_agent *agent);
/* The name under which its home is kept: one for each agent, folder, owner and set of values. */
const char *run_agent_home_name(const struct invocation *invocation, struct run_agent *agent);
/* The patterns of its background calls, a line each; or NULL. */
json_t *run_agent_background(const struct run_agent *agent);
/* The command, with the agent's own arguments after its first word. */
const char *const *run_agent_command(const struct invocation *invocation, struct run_agent *agent);
/* Adds the agent's variables where neither the user nor the sandbox has set them. */
void run_agent_set_variables(const struct run_agent *agent, struct variables *variables);
/* If it has neither a key nor a login, says how to get a login. */
void run_agent_advise(const struct run_agent *agent, const json_t *sandbox,
                      const struct variables *variables);

/* Puts the value of each $NAME in, or of $NAME:N its last N characters. False if one is not set. */
MUST_USE bool run_agent_fill(struct slice text, const struct variables *variables, struct buffer *out);

/* run_agent_files.c. Leaves in the jail the order for its home's files. */
MUST_USE bool run_agent_plan_files(const struct invocation *invocation, const struct run_agent *agent,
                                   const json_t *sandbox, const struct variables *variables,
                                   struct jail *jail, struct error *error);
