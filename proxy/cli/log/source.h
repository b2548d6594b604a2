/* Where the log is, and what the store knows of it. */
#pragma once

#include "cli/command.h"

#define LOG_FILE_OPTION                                                                                \
    {                                                                                                  \
        "file", "PATH", "Read this copy of the log, or a folder of nodes' logs; may be repeated", true \
    }

struct log_source {
    struct file_path path; /* of this node's own log, or "stdout" */
    struct digest key;
    struct checkpoint checkpoint;
    struct log_heads heads; /* of every node's log, this one's too */
    struct arena arena;
};

/* It only reads the store, so it needs neither the lock nor the server. Free the source even if it fails. */
MUST_USE bool log_source_find(const struct home *home, struct log_source *source, struct error *error);
/* Whether this home's policy names a store that nodes share. It does not open the store. */
bool log_source_is_shared(const struct home *home);
/* False if the log is not written to a file. */
MUST_USE bool log_source_has_file(const struct log_source *source, struct error *error);
void log_source_free(struct log_source *source);
