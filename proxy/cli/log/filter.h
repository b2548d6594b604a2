/* Which of the log's lines a command takes, by its options. */
#pragma once

#include "cli/command.h"

#include "keygate/audit/filter.h"

/* The filter points into `host`. */
MUST_USE bool log_filter_parse(const struct invocation *invocation, struct log_filter *filter,
                               struct host *host, struct error *error);
