/* The ports and limits of a run, from its flags and its profile. */
#pragma once

#include "cli/command.h"

#include "keygate/jail/relay.h"
#include "keygate/jail/resources.h"

MUST_USE bool run_read_ports(const struct invocation *invocation, struct run_ports *ports,
                             struct error *error);
/* Adds the profile's, from the server's answer to `begin`. */
MUST_USE bool run_add_ports(const json_t *sandbox, struct run_ports *ports, struct error *error);
/* As the server takes them with the jail's listener. */
json_t *run_view_ports(const struct run_ports *ports);

MUST_USE bool run_read_limits(const struct invocation *invocation, struct resources *limits,
                              struct error *error);
