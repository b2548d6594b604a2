/* Which sandboxes used a key, and for what, by the audit log. */
#pragma once

#include "cli/command.h"

/*
 * Adds `uses` to a reply of `identify` that has `stored_as`: a row for each sandbox, method, host, rule and
 * policy. It warns instead if the log cannot be read from here.
 */
void key_uses_find(const struct invocation *invocation, json_t *reply);
void key_uses_print(const struct invocation *invocation, const json_t *reply);
