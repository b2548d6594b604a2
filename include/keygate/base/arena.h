/* Memory for many small things that die together. A zeroed arena is empty. */
#pragma once

#include "keygate/base/slice.h"

struct arena {
    struct arena_block *blocks;
    bool failed; /* some allocation returned NULL */
};

struct strings {
    const char **items;
    size_t count;
};

/* Whether one of the strings is exactly this text. */
bool strings_contain(struct strings list, struct slice text);

/* Zeroed memory, or NULL. */
MUST_USE void *arena_alloc(struct arena *arena, size_t size);
/* A terminated copy; "" if there is no memory. */
const char *arena_string(struct arena *arena, struct slice text);
/*
 * Returns an array with the `count` items of `items` and room for one more, or NULL. The array must have been
 * built by this function alone.
 */
MUST_USE void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size);
/* Frees all that was allocated in the arena, which can then be used again. */
void arena_free(struct arena *arena);

/* Appends to a `struct { T *items; size_t count; }`. Without memory it only sets the arena's `failed`. */
#define ARENA_PUSH(arena, array, item)                                                                  \
    do {                                                                                                \
        void *extended = arena_extend(arena, (array)->items, (array)->count, sizeof(__typeof__(item))); \
        if (extended) {                                                                                 \
            (array)->items = extended;                                                                  \
            (array)->items[(array)->count++] = (item);                                                  \
        }                                                                                               \
    } while (0)
