/* Why something failed, in words for the person who must fix it. */
#pragma once

#include "keygate/base/compiler.h"

struct error {
    char text[1024];
};

/* Sets the error's text as printf() would. An argument may be its old text. */
PRINTF_LIKE(2, 3) void error_format(struct error *error, const char *format, ...);
/* As error_format(), followed by a colon and what errno means. */
PRINTF_LIKE(2, 3) void error_format_errno(struct error *error, const char *format, ...);

/* Sets the error and is false, for `return FAIL(error, ...)`. As a macro, the static analyser sees that. */
#define FAIL(error, ...) (error_format(error, __VA_ARGS__), false)
/* As FAIL(), followed by a colon and what errno means. */
#define FAIL_ERRNO(error, ...) (error_format_errno(error, __VA_ARGS__), false)
