/* What `keygate run` says, on standard error, when its command has ended. */
#pragma once

#include "link.h"

/* `tally` may be NULL. */
void run_summary_print(const struct invocation *invocation, const struct run_link *link, json_t *tally,
                       struct slice notes, int status);
