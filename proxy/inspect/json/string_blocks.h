/*
 * A string_reader that takes 64 bytes at a time. Each block starts where a character does, so nothing is
 * carried from one to the next: a block that ends inside a character is only used up to that one.
 */
#pragma once

#include "string_reader.h"

#include "keygate/base/block.h"
#include "keygate/base/encoding.h"
#include "keygate/inspect/json.h"

/* The backslashes that start an escape: the first of each run of them, the third, and so on. */
BLOCK_INLINE uint64_t escape_starts(uint64_t backslashes)
{
    const uint64_t even = 0x5555555555555555;
    uint64_t run_starts = backslashes & ~(backslashes << 1);
    /* Adding a run's first bit carries through the run, and clears it. */
    uint64_t runs_from_even = backslashes & ~(backslashes + (run_starts & even));
    return (runs_from_even & even) | (backslashes & ~runs_from_even & ~even);
}

/* Has the plain reader check the character that starts at each of these places. */
BLOCK_FUNCTION static bool are_characters(const char *at, const char *end, uint64_t starts)
{
    for (uint32_t c; starts != 0; starts &= starts - 1) {
        const char *start = at + bits_first(starts);
        if (!json_take_character(&(struct slice){ start, (size_t)(end - start) }, &c))
            return false;
    }
    return true;
}

/*
 * Checks the bytes `inside` the string that are not printable ASCII, by RFC 3629, section 4. If the block
 * ends inside a character, `*used` becomes where that starts.
 */
BLOCK_FUNCTION static bool is_utf8(const char *at, const char *end, uint64_t inside, size_t *used)
{
    struct block block = block_load(at);
    uint64_t high = block_bits(block_below(block, 0));
    uint64_t continuations = block_bits(block_below(block, 0xc0));
    uint64_t two_or_more = high & ~continuations & inside;
    uint64_t three_or_more = two_or_more & ~block_bits(block_below(block, 0xe0));
    uint64_t four = three_or_more & ~block_bits(block_below(block, 0xf0));
    if (block_bits(block_below(block, ' ')) & ~high & inside)
        return false;

    uint64_t unfinished = (two_or_more >> 63 << 63) | (three_or_more >> 62 << 62) | (four >> 61 << 61);
    if (unfinished != 0 && inside == UINT64_MAX) {
        *used = bits_first(unfinished);
        inside = bits_before_first(unfinished);
    }
    uint64_t expected = (two_or_more & inside) << 1 | (three_or_more & inside) << 2 | (four & inside) << 3;
    if (expected != (continuations & inside))
        return false;

    /* After these, only some continuations are allowed, or none. */
    struct block restrictive = block_either(block_below(block, 0xc2),
                                            block_either(block_equal(block, 0xe0), block_equal(block, 0xed)));
    return are_characters(at, end, ((block_bits(restrictive) & two_or_more) | four) & inside);
}

/* What one block of a string has. Only `closing` looks past the string's end. */
struct findings {
    uint64_t closing;         /* quotes that are not escaped */
    uint64_t inside;          /* the bytes before the first of those */
    uint64_t unprintable;     /* controls, and bytes that are not ASCII */
    uint64_t unusual_escapes; /* the backslash of any but \", \\, \n, \r and \t */
    bool splits_escape;       /* its last byte starts one */
};

BLOCK_INLINE struct findings look_at(const char *at)
{
    struct block block = block_load(at);
    struct block letters =
        block_either(block_equal(block, 'n'), block_either(block_equal(block, 't'), block_equal(block, 'r')));
    uint64_t quotes = block_bits(block_equal(block, '"'));
    uint64_t backslashes = block_bits(block_equal(block, '\\'));
    uint64_t escapes = escape_starts(backslashes), escaped = escapes << 1;
    uint64_t closing = quotes & ~escaped, inside = bits_before_first(closing);
    return (struct findings){
        .closing = closing,
        .inside = inside,
        .unprintable = block_bits(block_below(block, ' ')) & inside,
        .unusual_escapes = (escaped & ~(quotes | backslashes | block_bits(letters)) & inside) >> 1,
        .splits_escape = (escapes & inside) >> 63,
    };
}

BLOCK_FUNCTION __attribute__((noinline)) static const char *read_any_string(const char *at, const char *end)
{
    while (end - at >= BLOCK_BYTES) {
        struct findings found = look_at(at);
        size_t used = BLOCK_BYTES;
        if (UNLIKELY(found.unusual_escapes || found.unprintable || found.splits_escape)) {
            used -= found.splits_escape;
            if (!are_characters(at, end, found.unusual_escapes))
                return NULL;
            if (found.unprintable && !is_utf8(at, end, found.inside, &used))
                return NULL;
        }
        if (found.closing)
            return at + bits_first(found.closing) + 1;
        at += used;
    }
    return json_read_string_plainly(at, end);
}

/* The same for as long as the string is usual. This loop calls nothing, so its constants stay in registers.
 */
BLOCK_INLINE const char *read_string_in_blocks(const char *at, const char *end)
{
    while (end - at >= BLOCK_BYTES) {
        struct findings found = look_at(at);
        if (UNLIKELY((found.unusual_escapes | found.unprintable) != 0))
            return read_any_string(at, end);
        if (found.closing)
            return at + bits_first(found.closing) + 1;
        at += BLOCK_BYTES;
        if (UNLIKELY(found.splits_escape)) {
            /* Without this, the compiler subtracts the flag, and each block waits for the one before it. */
            __asm__ volatile("");
            at--;
        }
    }
    return json_read_string_plainly(at, end);
}
