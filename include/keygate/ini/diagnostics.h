/* What is wrong with a policy, and where. */
#pragma once

#include "keygate/base/arena.h"

struct location {
    const char *file;
    unsigned line; /* 0 for the file as a whole */
};

struct diagnostic {
    bool is_error;
    struct location location;
    const char *message;
};

/* Zero it before use. It holds copies of all its text, and lists each file's findings by line. */
struct diagnostics {
    struct diagnostic *items;
    size_t count;
    size_t errors;
    struct arena arena;
};

PRINTF_LIKE(3, 4)
void diagnostics_error(struct diagnostics *diagnostics, struct location location, const char *format, ...);
PRINTF_LIKE(3, 4)
void diagnostics_warn(struct diagnostics *diagnostics, struct location location, const char *format, ...);
void diagnostics_free(struct diagnostics *diagnostics);
