/* What `keygate allow` would add to the policy. Each kind of target has a function that works that out. */
#pragma once

#include "cli/command.h"

#include "keygate/policy/edit.h"

struct proposal {
    const struct state *state; /* with the policy as its files are now */
    millis until;              /* NEVER, unless --for is given */
    struct policy_addition addition;
    struct buffer notes;   /* whole sentences for the user, a line each */
    const json_t *request; /* the logged one that must pass afterwards, or NULL */
    bool is_needless;      /* the policy allows it already */
};

/* Fails if there is no such profile. It needs proposal_free() whatever the outcome. */
MUST_USE bool proposal_begin(struct proposal *proposal, const struct state *state, const char *profile,
                             millis until, struct error *error);
void proposal_free(struct proposal *proposal);
/* Adds the name of a rule, service or group to the profile. */
void proposal_list(struct proposal *proposal, const char *name);
/* Starts a [rule] or a [service], with a free name that is made from `hint`, and adds that to the profile. */
void proposal_open_section(struct proposal *proposal, const char *kind, struct slice hint);

/* allow_request.c. Each fails with the reason, and with what else would allow it. */
MUST_USE bool propose_host(struct proposal *proposal, const char *text, struct error *error);
MUST_USE bool propose_request(struct proposal *proposal, const json_t *line, struct error *error);
/* Fails if the profile denies every read there. */
MUST_USE bool proposal_check_host(const struct proposal *proposal, const struct origin *origin,
                                  struct error *error);
/* Whether the request could pass under this policy, as far as the log can tell. */
MUST_USE bool request_may_pass(const struct state *state, const json_t *line, struct error *error);

/* allow_registry.c. It starts a server if none is running. */
bool is_package_manager(const char *text);
MUST_USE bool propose_registries(struct proposal *proposal, const struct invocation *invocation,
                                 const char *tool, struct error *error);

/* allow_apply.c. Checks the edited policy, asks about any key, saves, reloads and reports. It prints any
 * error. */
MUST_USE enum status proposal_apply(const struct proposal *proposal, const struct invocation *invocation);
/* The lines, as they would be added. */
void proposal_print(const struct proposal *proposal, const char *lead);
