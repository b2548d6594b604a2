/* Reading what may never come: a program's output, or a file that may be a pipe. No error quotes what was
 * read. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/error.h"
#include "keygate/base/units.h"
#include "keygate/os/runner.h"

#include <stdatomic.h>

struct intake {
    millis timeout;
    const atomic_bool *is_cancelled; /* another thread may set it */
    struct buffer *out;              /* passing its cap is an error */
};

/* Reads a file, or a pipe, to its end. */
MUST_USE bool intake_file(const struct intake *intake, const char *path, struct error *error);
/*
 * Runs a command with no shell and no input, and reads its output. It must exit with 0. On a timeout or a
 * cancellation, its process group is killed.
 */
MUST_USE bool intake_command(const struct intake *intake, const char *const arguments[], const char *folder,
                             struct error *error);
/* As intake_command(), but has the runner start it, for a process that can run nothing itself. */
MUST_USE bool intake_from_runner(const struct intake *intake, const struct runner *runner,
                                 struct runner_command command, struct error *error);
