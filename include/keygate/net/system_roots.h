/* The file in which a system keeps the CAs that it trusts. */
#pragma once

#include "keygate/base/buffer.h"

/* Where the distributions keep it. The list ends with NULL. */
extern const char *const system_roots_files[];

/* Appends the roots, as PEM. If it finds none, or cannot read some, it says so on standard error. */
void system_roots_read(struct buffer *out);
