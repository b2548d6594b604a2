/* A skimmer that takes 64 bytes at a time. */
#pragma once

#include "skim_paths.h"
#include "json/string_blocks.h"

/* Each bit becomes the exclusive or of itself and all before it. */
BLOCK_INLINE uint64_t running_parity(uint64_t bits)
{
    for (size_t shift = 1; shift < BLOCK_BYTES; shift *= 2)
        bits ^= bits << shift;
    return bits;
}

/* Follows the brackets among these bytes. Gives how much of the block that used. */
BLOCK_INLINE size_t count_brackets(struct json_skim *skim, struct block block, uint64_t outside)
{
    uint64_t opening = block_bits(block_either(block_equal(block, '{'), block_equal(block, '['))) & outside;
    uint64_t closing = block_bits(block_either(block_equal(block, '}'), block_equal(block, ']'))) & outside;
    size_t closed = (size_t)__builtin_popcountll(closing);
    if (closed + 1 < skim->depth) {
        skim->depth += (size_t)__builtin_popcountll(opening) - closed;
        return BLOCK_BYTES;
    }
    for (uint64_t brackets = opening | closing; brackets != 0; brackets &= brackets - 1) {
        skim->depth += 2 * (opening >> bits_first(brackets) & 1) - 1;
        if (skim->depth == 1)
            return bits_first(brackets) + 1;
    }
    return BLOCK_BYTES;
}

/* Gives how much of the block it used, or 0 if it must be read plainly. */
BLOCK_INLINE size_t skim_block(struct json_skim *skim, const char *at, bool is_nested)
{
    struct block block = block_load(at);
    uint64_t backslashes = block_bits(block_equal(block, '\\')), first_is_escaped = skim->in_escape;
    uint64_t escapes = escape_starts(backslashes & ~first_is_escaped);
    uint64_t quotes = block_bits(block_equal(block, '"')) & ~(escapes << 1 | first_is_escaped);
    if (skim->in_string && quotes == 0) {
        skim->in_escape = escapes >> (BLOCK_BYTES - 1);
        return BLOCK_BYTES;
    }
    if (!is_nested) {
        skim->in_string = skim->in_escape = false;
        return bits_first(quotes) + 1;
    }
    uint64_t inside = running_parity(quotes ^ skim->in_string);
    if (backslashes & ~inside)
        return 0; /* such a one escapes nothing */
    size_t used = count_brackets(skim, block, ~inside);
    skim->in_string = inside >> (used - 1) & 1;
    skim->in_escape = escapes >> (used - 1) & 1;
    return used;
}

BLOCK_INLINE size_t skim_in_blocks(struct json_skim *skim, struct slice text, bool is_nested)
{
    size_t at = 0;
    while (at < text.len && !skim_is_over(skim, is_nested)) {
        struct json_skim local = *skim; /* so that it stays in registers */
        for (size_t used = 1; used > 0 && at + BLOCK_BYTES <= text.len && !skim_is_over(&local, is_nested);
             at += used)
            used = skim_block(&local, text.ptr + at, is_nested);
        *skim = local;
        at += json_skim_plainly(skim, slice_head(slice_from(text, at), BLOCK_BYTES), is_nested);
    }
    return at;
}
