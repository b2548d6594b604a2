/* The part of `check` that looks beyond the policy's text, at what `serve` and `reload` would load. */
#pragma once

#include "keygate/os/home.h"
#include "keygate/policy/policy.h"

#include <jansson.h>

/*
 * It changes nothing, runs no command and opens no connection. Unless `is_server`, what only the server has
 * may be absent. The names of the settings that it had to pass over are appended to `unchecked`.
 */
void check_machine(const struct policy *policy, const struct home *home, bool is_server,
                   struct diagnostics *diagnostics, json_t *unchecked);
