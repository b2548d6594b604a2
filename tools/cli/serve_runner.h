/* Starting the runner for the policy's `command:` sources. */
#pragma once

#include "keygate/control/control.h"

/*
 * Sets `control->runner`. `writable` are the paths that the confined server will be able to write. It fails
 * if a command's program, or a file among its arguments, is there.
 */
MUST_USE bool server_start_runner(struct control *control, struct strings writable, struct error *error);
