/* Turning bytes into UTF-8. The encoding is always stated, by a label or a byte order mark, never guessed. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/error.h"

/*
 * Appends `bytes`, converted from `charset` by iconv(3). On failure, `out` has the text before the fault.
 * glibc loads a module for each charset, so never pass a name that a sandbox chose.
 */
MUST_USE bool charset_decode(const char *charset, struct slice bytes, struct buffer *out,
                             struct error *error);

/* Whether the bytes start with a byte order mark of UTF-16. */
bool has_utf16_mark(struct slice bytes);

/*
 * Appends a text file, with LF line ends, no byte order mark, and plain spaces for no-break ones. It is
 * UTF-16 if a byte order mark says so. Otherwise it is taken as UTF-8 and not validated, so that a comment in
 * another encoding does no harm. Invalid UTF-16 or a NUL fails, and `out` then has the text before the fault.
 */
MUST_USE bool text_file_decode(struct slice bytes, struct buffer *out, struct error *error);
/* The line of the fault, counted from 1, given what a failed text_file_decode() wrote. */
unsigned text_file_fault_line(struct slice written);
