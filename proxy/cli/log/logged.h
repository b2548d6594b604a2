/* Finding requests in the audit log, for `explain`, `allow` and `identify`. */
#pragma once

#include "cli/command.h"

#include "keygate/audit/filter.h"

typedef void logged_visitor(void *context, json_t *line);

/* Gives `visit` each line that matches, oldest first. Times are held to the filter's only to the second.
 * `shortfall`, which may be NULL, gets why the lines may not be the whole fleet's, or "". */
MUST_USE bool logged_each(const struct invocation *invocation, const struct log_filter *filter,
                          logged_visitor *visit, void *context, struct error *shortfall, struct error *error);

bool logged_is_id(const char *text);
/* Gives the request's last `request` line, with its `response` line, if any, as the member "response". */
MUST_USE json_t *logged_find(const struct invocation *invocation, const char *id, struct error *error);
/* An array of the last few different requests that no rule allowed since then, newest first. `profile` may be
 * NULL. */
MUST_USE json_t *logged_refusals(const struct invocation *invocation, millis since, const char *profile,
                                 struct error *error);
/* METHOD URL */
void logged_describe(const json_t *line, struct buffer *out);
