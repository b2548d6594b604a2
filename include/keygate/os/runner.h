/*
 * A process that runs commands for a server which has given that up. It is started before the server confines
 * itself, is told the commands once, and runs no other whatever it is asked later. A command's output goes
 * straight to the server, so no key passes through the runner. It ends when the server does.
 */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/buffer.h"
#include "keygate/base/error.h"

/* As the only argument, it makes the program a runner: main() must then call runner_main(). */
#define RUNNER_ARGUMENT "--run-sources"

struct runner_command {
    struct strings words; /* a program and its arguments */
    const char *folder;
};

struct runner;

/* With no commands it starts no process, and gives a runner that allows nothing. NULL on failure. */
MUST_USE struct runner *runner_start(const struct runner_command commands[], size_t count,
                                     struct error *error);
/* Ends the runner's process, and frees it. Takes NULL. */
void runner_stop(struct runner *runner);

/* Whether the runner was started with this command. Any thread may call it. */
bool runner_allows(const struct runner *runner, struct runner_command command);
/*
 * Has the runner start a command, from any thread. Gives the socket on which it reports, or -1. Closing that
 * kills the command if it still runs.
 */
MUST_USE int runner_ask(const struct runner *runner, struct runner_command command, struct error *error);

enum runner_report { RUNNER_STARTED, RUNNER_SUCCEEDED, RUNNER_FAILED };

/* Waits for one report. RUNNER_STARTED sets `*output`, which is the caller's to close. */
MUST_USE enum runner_report runner_take_report(int socket, int *output, struct error *error);

/* The runner process's main function. */
_Noreturn void runner_main(void);
