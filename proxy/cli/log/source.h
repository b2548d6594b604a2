/* Where the log is, and what is needed to check it. */
#pragma once

#include "cli/command.h"

#define LOG_FILE_OPTION                                                                                    \
    {                                                                                                      \
        "file", "FILE", "Read this file and its rotations, such as a saved copy of standard output", false \
    }

struct log_source {
    struct file_path path;
    struct digest key;
    struct checkpoint checkpoint;
};

/* It only reads the store, so it needs neither the lock nor the server. */
MUST_USE bool log_source_find(const struct invocation *invocation, struct log_source *source,
                              struct error *error);
