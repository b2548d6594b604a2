/* Leaving no copy of a key behind in memory that keygate does not manage itself. */
#pragma once

#include "keygate/base/compiler.h"

#include <stdlib.h>

/* free(), wiping the block first. It is for libraries that keys pass through. */
void wiping_free(void *memory);
/* realloc(), leaving no copy in the old block. */
MUST_USE void *wiping_realloc(void *memory, size_t size);

/*
 * Wipes the stack below the caller. Parts of keys are left there whenever registers are saved, as they are
 * for a signal, and at a library's first call of a function.
 */
void wipe_unused_stack(void);
