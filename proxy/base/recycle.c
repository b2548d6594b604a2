#include "keygate/base/recycle.h"

#include "keygate/base/invariant.h"

#include <malloc.h>
#include <stdlib.h>

enum { SMALLEST = 32, SMALLEST_LOG = 5, STEPS = 4, STEPS_LOG = 2 };

static _Thread_local struct recycler *own;

static size_t size_of_grade(size_t grade)
{
    return (STEPS + grade % STEPS) << (grade / STEPS + SMALLEST_LOG - STEPS_LOG);
}

/* The largest grade of block whose size is at most `size`, which is at least SMALLEST. */
static size_t grade_within(size_t size)
{
    size_t log = 63 - (size_t)__builtin_clzll(size);
    return (log - SMALLEST_LOG) * STEPS + (size >> (log - STEPS_LOG)) % STEPS;
}

void recycle_into(struct recycler *recycler)
{
    for (size_t grade = 0; own && grade < RECYCLED_SIZES; grade++) {
        while (own->counts[grade] > 0)
            free(own->blocks[grade][--own->counts[grade]]);
    }
    if (own)
        own->bytes = 0;
    own = recycler;
}

/* The smallest grade that has room for `size`. From RECYCLED_SIZES on, no block is kept. */
static size_t grade_for(size_t size)
{
    if (!IS_RECYCLING)
        return RECYCLED_SIZES;
    return size <= SMALLEST ? 0 : grade_within(size - 1) + 1;
}

void *recycle_malloc(size_t size)
{
    struct recycler *recycler = own;
    size_t grade = grade_for(size);
    if (grade >= RECYCLED_SIZES)
        return malloc(size);
    if (!recycler || recycler->counts[grade] == 0)
        return malloc(size_of_grade(grade));
    recycler->bytes -= size_of_grade(grade);
    return recycler->blocks[grade][--recycler->counts[grade]];
}

static void keep_or_free(void *memory, size_t grade)
{
    struct recycler *recycler = own;
    bool has_place = recycler && grade < RECYCLED_SIZES && recycler->counts[grade] < RECYCLED_EACH_SIZE;
    if (!has_place || recycler->bytes + size_of_grade(grade) > RECYCLED_BYTES) {
        free(memory);
        return;
    }
    recycler->bytes += size_of_grade(grade);
    recycler->blocks[grade][recycler->counts[grade]++] = memory;
}

void recycle_free(void *memory, size_t size)
{
    if (!memory)
        return;
    /* The sanitizer knows the exact size, so tests catch a wrong one before a kept block is too small. */
    INVARIANT(IS_RECYCLING || malloc_usable_size(memory) == (size ? size : 1));
    keep_or_free(memory, grade_for(size));
}

void recycle_free_any(void *memory)
{
    size_t size = IS_RECYCLING ? malloc_usable_size(memory) : 0;
    keep_or_free(memory, size < SMALLEST ? RECYCLED_SIZES : grade_within(size));
}
