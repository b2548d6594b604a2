#include "keygate/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, const char *format, ...)
{
    struct error fresh; /* an argument may be the old text */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *error = fresh;
}

void error_format_errno(struct error *error, const char *format, ...)
{
    char scratch[128];
    const char *cause = strerror_r(errno, scratch, sizeof scratch);
    struct error context;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.text, sizeof context.text, format, arguments);
    va_end(arguments);
    error_format(error, "%s: %s", context.text, cause);
}
