/* The server process: it starts the threads, runs the control thread's loop, and stops on a signal. */
#pragma once

#include "keygate/ini/diagnostics.h"
#include "keygate/os/home.h"

enum server_end {
    SERVER_STOPPED,    /* by a signal */
    SERVER_BAD_POLICY, /* its errors have been printed */
    SERVER_FAILED,     /* `error` says why */
};

/* Shows what is wrong with the policy, at the start and after each SIGHUP. */
typedef void diagnostics_printer(const struct diagnostics *diagnostics);

/* Serves from `home` until the process is told to stop. */
MUST_USE enum server_end server_run(const struct home *home, diagnostics_printer *print_diagnostics,
                                    struct error *error);
