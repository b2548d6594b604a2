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
