/* Reading the audit log through a command's filters. */
#pragma once

#include "source.h"

#define LOG_SCAN_OPTIONS                                       \
    { "sandbox", "S", "Only this sandbox's requests", false }, \
        { "since", "D|TIME", "Only from this long ago, or from this time", false }, LOG_FILE_OPTION

typedef void log_visitor(void *context, json_t *line, struct slice text);

/* Gives `visit` each line that passes whichever filters the command was given. It prints any error. */
MUST_USE enum status log_scan(const struct invocation *invocation, log_visitor *visit, void *context);

/* How many refusals a line stands for that have no lines of their own. It is 0 for all but a `summary`. */
long long log_counted_refusals(const json_t *line);
