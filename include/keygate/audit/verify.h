/* Checks that a log is what keygate wrote. */
#pragma once

#include "keygate/audit/chain.h"

struct verification {
    enum { LOG_INTACT, LOG_EDITED, LOG_REMOVED, LOG_MOVED, LOG_TAIL_LOST } result;
    struct file_path file; /* where the first fault is */
    uint64_t line;
    struct error account;         /* the fault, in words */
    uint64_t first_seq, last_seq; /* of the lines that are in order; 0 if there are none */
};

/* Read `checkpoint` before calling. False only if the log cannot be read. */
MUST_USE bool log_verify(const char *path, const struct digest *key, const struct checkpoint *checkpoint,
                         struct verification *verification, struct error *error);
