/*
 * Memory that the kernel is asked to keep out of swap, for keys. A process may be allowed as little as 64 KiB
 * of it, so small blocks share pages. Any thread may call these.
 */
#pragma once

#include "keygate/base/compiler.h"

enum { LOCKED_BLOCK_MAX = 16 * 1024 };

/* Call before any thread starts. `lock` is given each new run of pages. Without it they are ordinary. */
void locked_memory_use(size_t page_size, void (*lock)(void *pages, size_t size));

/* Zeroed. NULL without memory, or for more than LOCKED_BLOCK_MAX. */
MUST_USE void *locked_alloc(size_t size);
/* Wipes the block, which was allocated with the same `size`. Takes NULL. */
void locked_free(void *block, size_t size);
