#include "keygate/base/locked.h"

#include "keygate/base/shortage.h"

#include <sanitizer/asan_interface.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

/* A block's size is a power of two, from SMALLEST_BLOCK (rank 0) to LOCKED_BLOCK_MAX. */
enum { SMALLEST_BLOCK = 16, RANKS = 11 };
_Static_assert(SMALLEST_BLOCK << (RANKS - 1) == LOCKED_BLOCK_MAX, "a rank for each size");

struct free_block {
    struct free_block *next;
};

/* Pages are never given back, so their number follows the most keys that were held at once. */
static struct {
    atomic_bool is_busy;
    struct free_block *free[RANKS];
    size_t page_size;
    void (*lock)(void *pages, size_t size);
} pool = { .page_size = 4096 };

void locked_memory_use(size_t page_size, void (*lock)(void *pages, size_t size))
{
    pool.page_size = page_size;
    pool.lock = lock;
}

static void enter_pool(void)
{
    while (atomic_exchange(&pool.is_busy, true))
        thrd_yield();
}

static size_t size_of_rank(size_t rank)
{
    return (size_t)SMALLEST_BLOCK << rank;
}

static size_t rank_of_size(size_t size)
{
    size_t rank = 0;
    while (size_of_rank(rank) < size)
        rank++;
    return rank;
}

/* The link stays readable, or LeakSanitizer would not follow it. */
static void put_free(void *memory, size_t rank)
{
    struct free_block *block = memory;
    ASAN_POISON_MEMORY_REGION(block, size_of_rank(rank));
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
    block->next = pool.free[rank];
    pool.free[rank] = block;
}

static bool add_pages(size_t rank)
{
    size_t size = size_of_rank(rank) > pool.page_size ? size_of_rank(rank) : pool.page_size;
    char *pages = aligned_alloc(pool.page_size, size);
    if (!pages)
        return false;
    if (pool.lock)
        pool.lock(pages, size);
    size_t block_rank = rank_of_size(size_min(size, LOCKED_BLOCK_MAX));
    for (size_t at = 0; at < size; at += size_of_rank(block_rank))
        put_free(pages + at, block_rank);
    return true;
}

/* Takes the smallest free block that is large enough, and gives back the halves that are not needed. */
static char *take_free(size_t rank)
{
    size_t found = rank;
    while (found < RANKS && !pool.free[found])
        found++;
    if (found == RANKS)
        return NULL;
    char *block = (char *)pool.free[found];
    pool.free[found] = pool.free[found]->next;
    while (found-- > rank)
        put_free(block + size_of_rank(found), found);
    return block;
}

void *locked_alloc(size_t size)
{
    if (size > LOCKED_BLOCK_MAX)
        return NULL;
    size_t rank = rank_of_size(size);
    enter_pool();
    char *block = take_free(rank);
    if (!block && add_pages(rank))
        block = take_free(rank);
    pool.is_busy = false;
    if (!block) {
        shortage_note();
        return NULL;
    }
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    return memset(block, 0, size);
}

void locked_free(void *block, size_t size)
{
    if (!block)
        return;
    explicit_bzero(block, size);
    enter_pool();
    put_free(block, rank_of_size(size));
    pool.is_busy = false;
}
