/* Starting the runner for the policy's `command:` sources. */
#pragma once

#include "keygate/control/control.h"

/* Fails if a command's program, or a file among its arguments, is where the confined server can write. */
MUST_USE bool server_check_commands(const struct policy *policy, struct strings writable,
                                    struct error *error);
/* Sets `control->runner`. */
MUST_USE bool server_start_runner(struct control *control, struct error *error);
