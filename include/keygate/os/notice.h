#pragma once

#include "keygate/base/compiler.h"

/* Writes "keygate: " and one line to standard error, made safe for a terminal. Any thread may call it. */
PRINTF_LIKE(1, 2) void notice(const char *format, ...);
