/* Why something failed, in words for the person who must fix it. */
#pragma once

#include "keygate/base/compiler.h"

struct error {
    char text[1024];
};

PRINTF_LIKE(2, 3) void error_format(struct error *error, const char *format, ...);
/* The same, followed by a colon and what errno means. */
PRINTF_LIKE(2, 3) void error_format_errno(struct error *error, const char *format, ...);

/* Both are false, for `return FAIL(error, ...)`. Being macros lets the static analyser see that. */
#define FAIL(error, ...) (error_format(error, __VA_ARGS__), false)
#define FAIL_ERRNO(error, ...) (error_format_errno(error, __VA_ARGS__), false)
