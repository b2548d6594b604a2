#include "keygate/base/wipe.h"

#include "keygate/base/slice.h"

#include <malloc.h>

void wiping_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

void *wiping_realloc(void *memory, size_t size)
{
    void *moved = malloc(size ? size : 1);
    if (moved && memory) {
        memcpy(moved, memory, size_min(size, malloc_usable_size(memory)));
        wiping_free(memory);
    }
    return moved;
}

/* Inlined, its array would lie above the frames of the caller's other calls, and not where they were. */
__attribute__((noinline)) void wipe_unused_stack(void)
{
    char unused[128 * 1024];
    explicit_bzero(unused, sizeof unused);
}
