/*
 * What the server and its runner say to each other. A command is one message: its folder and then its words,
 * each ended by a NUL. First the server sends those that are allowed, and END_OF_LIST, which the runner sends
 * back. From then on a command is a request, and comes with a socket for the reports on it. A report is one
 * byte of enum runner_report, followed by the text of any error.
 */
#pragma once

#include "keygate/os/runner.h"

#define END_OF_LIST SLICE("end")

enum { RUNNER_CHANNEL = 3 }; /* its descriptor in the runner */

/* The allowed commands, as messages. */
struct allowed_commands {
    struct arena arena;
    struct slice *items;
    size_t count;
};

/* False without memory. */
MUST_USE bool allowed_commands_add(struct allowed_commands *allowed, struct slice message);
bool allowed_commands_have(const struct allowed_commands *allowed, struct slice message);
