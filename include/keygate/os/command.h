/* Starting a command that the policy names, and judging how it ended. */
#pragma once

#include "keygate/base/error.h"

#include <sys/types.h>

/*
 * With no shell and no input, in a process group of its own. `arguments` ends with NULL. `*output` is the
 * caller's to close, and does not block. Gives -1 on failure.
 */
MUST_USE pid_t command_start(const char *const arguments[], const char *folder, int *output,
                             struct error *error);

enum command_state { COMMAND_RUNNING, COMMAND_SUCCEEDED, COMMAND_FAILED };

/* Does not wait. Any exit status but 0 is a failure. `name` is for the error. */
MUST_USE enum command_state command_poll(pid_t pid, const char *name, struct error *error);
/* Kills one that is still running, with its process group. */
void command_kill(pid_t pid);
