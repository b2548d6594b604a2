/*
 * Keeps freed blocks for a thread's next allocations. A worker frees and allocates the same sizes for every
 * request, in batches that overflow the C library's own cache, which also takes no block over 1 KiB.
 *
 * The blocks are the C library's, so free() and realloc() take them too, on any thread.
 */
#pragma once

#include "keygate/base/compiler.h"

#include <stddef.h>

/* AddressSanitizer would not see the use of a block that is kept, or of the room that rounding adds to one.
 */
#ifdef __SANITIZE_ADDRESS__
enum { IS_RECYCLING = false };
#else
enum { IS_RECYCLING = true };
#endif

enum {
    RECYCLED_SIZES = 48,             /* four for each doubling, from 32 bytes */
    RECYCLED_EACH_SIZE = 128,        /* blocks */
    RECYCLED_BYTES = 2 * 1024 * 1024 /* in all */
};

/* One thread's blocks. A zeroed one is empty. */
struct recycler {
    size_t bytes;
    unsigned char counts[RECYCLED_SIZES];
    void *blocks[RECYCLED_SIZES][RECYCLED_EACH_SIZE];
};

/* Frees the blocks that this thread has kept, and keeps the next ones in `recycler`. NULL keeps none. */
void recycle_into(struct recycler *recycler);

/* malloc(), with a kept block if there is one. */
MUST_USE void *recycle_malloc(size_t size);
/* Frees or keeps a block that recycle_malloc() gave for this very size, or NULL. It is not wiped. */
void recycle_free(void *memory, size_t size);
/* The same for any block of the C library's. It is slower. */
void recycle_free_any(void *memory);
