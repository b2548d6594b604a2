/* Finding requests in the audit log, for `explain` and `allow`. */
#pragma once

#include "command.h"

bool logged_is_id(const char *text);
/* Gives the request's last `request` line, with its `response` line, if any, as the member "response". */
MUST_USE json_t *logged_find(const struct invocation *invocation, const char *id, struct error *error);
/* An array of the last few different requests that no rule allowed since then, newest first. `profile` may be
 * NULL. */
MUST_USE json_t *logged_refusals(const struct invocation *invocation, millis since, const char *profile,
                                 struct error *error);
/* METHOD URL */
void logged_describe(const json_t *line, struct buffer *out);
