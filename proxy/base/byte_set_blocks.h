/* The searches of byte_set.h, 64 bytes at a time. */
#pragma once

#include "byte_set_paths.h"

#include "keygate/base/block.h"

/* The bytes of the block at `at` that are not in the set. */
BLOCK_INLINE uint64_t strangers_at(const struct byte_set *set, const char *at, bool has_non_ascii)
{
    struct block block = block_load(at);
    uint64_t strangers = block_bits(block_outside_ascii_set(block, set));
    return has_non_ascii ? strangers & ~block_bits(block_below(block, 0)) : strangers;
}

BLOCK_INLINE size_t end_in_blocks(const struct byte_set *set, struct slice text, size_t at)
{
    if (text.len < BLOCK_BYTES || at >= text.len)
        return byte_set_end_plainly(set, text, at);
    size_t last = text.len - BLOCK_BYTES;
    for (; at < last; at += BLOCK_BYTES) {
        uint64_t strangers = strangers_at(set, text.ptr + at, set->has_non_ascii);
        if (strangers != 0)
            return at + bits_first(strangers);
    }
    uint64_t strangers = strangers_at(set, text.ptr + last, set->has_non_ascii) >> (at - last);
    return strangers != 0 ? at + bits_first(strangers) : text.len;
}

BLOCK_INLINE size_t find_row_in_blocks(const struct byte_set *set, struct slice text, size_t least)
{
    /* A bit that stands for a row, joined with the bit a row further on, stands for a row twice as long. */
    size_t up_to_16 = size_min(least, 16) - 8;
    size_t up_to_32 = size_min(least, 32) - size_min(least, 16);
    size_t up_to_64 = least - size_min(least, 32);
    size_t at = 0, start = 0; /* of the row that reaches `at` */
    for (; at + BLOCK_BYTES <= text.len; at += BLOCK_BYTES) {
        uint64_t strangers = strangers_at(set, text.ptr + at, set->has_non_ascii);
        if (strangers == 0 || at + bits_first(strangers) - start >= least)
            return start;
        uint64_t rows = ~strangers;
        rows &= rows >> 1;
        rows &= rows >> 2;
        rows &= rows >> 4;
        rows &= rows >> up_to_16;
        rows &= rows >> up_to_32;
        rows &= rows >> up_to_64;
        if (rows != 0)
            return at + bits_first(rows);
        start = at + bits_last(strangers) + 1;
    }
    return start + byte_set_find_row_plainly(set, slice_from(text, start), least);
}
