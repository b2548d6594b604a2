#include "keygate/os/notice.h"

#include "keygate/base/encoding.h"

#include <stdio.h>

void notice(const char *format, ...)
{
    struct buffer raw = { 0 }, safe = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&raw, format, arguments);
    va_end(arguments);
    terminal_escape(buffer_slice(&raw), &safe);
    fprintf(stderr, "keygate: %s\n", raw.failed || safe.failed ? "out of memory" : buffer_string(&safe));
    buffer_free(&raw);
    buffer_free(&safe);
}
