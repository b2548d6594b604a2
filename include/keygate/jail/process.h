/* Running a helper program, and becoming the user's command. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/os/spawn.h"

/* Runs a program, and appends its standard output. False if it fails, or is silent for some seconds. */
MUST_USE bool process_capture(const char *const arguments[], struct buffer *out);

/*
 * As process_capture(), but runs it in / with only these variables, and waits longer. With `wants_errors` it
 * takes standard error too.
 */
MUST_USE bool process_ask(const char *const arguments[], const char *const environment[], bool wants_errors,
                          struct buffer *out);

/* In a child: runs the user's command with the signals that any program expects, or exits as a shell would.
 */
_Noreturn void process_become(const char *const command[], bool is_jailed);

/* A file in memory, to be read from its start; or -1. */
MUST_USE int process_file_holding(struct slice content);
/* Raises this process's limit on open descriptors as far as it may. */
void process_raise_descriptor_limit(void);

enum { STATUS_SIGNALLED = 128 };

/* A wait status as a shell gives it. */
int process_exit_status(int wait_status);
