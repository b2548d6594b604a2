/* `keygate explain REQUEST_ID`: why a request in the log was decided as it was, and what would allow it. */
#pragma once

#include "cli/command.h"

MUST_USE enum status explain_request(const struct invocation *invocation);
