#include "keygate/base/arena.h"

#include "keygate/base/shortage.h"

#include <stdlib.h>

/* One block for each allocation, so that AddressSanitizer sees the end of each. */
struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block) {
        shortage_note();
        arena->failed = true;
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

const char *arena_string(struct arena *arena, struct slice text)
{
    char *copy = text.len ? arena_alloc(arena, text.len + 1) : NULL;
    return copy ? memcpy(copy, text.ptr, text.len) : "";
}

void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size)
{
    bool full = (count & (count - 1)) == 0; /* the room is always a power of two */
    if (!full)
        return items;
    void *larger = arena_alloc(arena, (count ? count * 2 : 1) * item_size);
    if (larger && count > 0)
        memcpy(larger, items, count * item_size);
    return larger;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}

bool strings_contain(struct strings list, struct slice text)
{
    for (size_t i = 0; i < list.count; i++) {
        if (slice_equal(slice_of(list.items[i]), text))
            return true;
    }
    return false;
}
