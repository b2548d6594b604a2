/* The codes of deflate (RFC 1951, section 3.2), as tables that the next bits of the input index. */
#pragma once

#include "keygate/base/slice.h"

enum {
    CODE_BITS_MAX = 15,
    LITERAL_SYMBOLS = 288, /* with the lengths of matches, and the end of a block */
    DISTANCE_SYMBOLS = 32,
    LENGTH_SYMBOLS = 19, /* of the code in which the lengths of the other two are written */

    /* A code that is longer than these goes on in a subtable, which it shares with at least one other. */
    LITERAL_BITS = 10,
    DISTANCE_BITS = 9,
    LENGTH_BITS = 7,
    LITERAL_ENTRIES = (1 << LITERAL_BITS) + (LITERAL_SYMBOLS / 2 << (CODE_BITS_MAX - LITERAL_BITS)),
    DISTANCE_ENTRIES = (1 << DISTANCE_BITS) + (DISTANCE_SYMBOLS / 2 << (CODE_BITS_MAX - DISTANCE_BITS)),
    LENGTH_ENTRIES = 1 << LENGTH_BITS,
};

/*
 * An entry has, from its lowest bits up: 8 for how many bits the symbol takes with its extra bits, 4 for how
 * many without them, these flags, and 16 for its value, to which the extra bits are added.
 */
enum { ENTRY_LITERAL = 1 << 12, ENTRY_SUBTABLE = 1 << 13, ENTRY_END = 1 << 14, ENTRY_INVALID = 1 << 15 };

enum alphabet { ALPHABET_LITERALS, ALPHABET_DISTANCES, ALPHABET_LENGTHS };

/* Fills a table from the length of each symbol's code. False if those make no code that zlib would take. */
MUST_USE bool huffman_build(uint32_t *table, enum alphabet alphabet, const uint8_t *lengths, size_t count);

static inline uint64_t low_bits(uint64_t bits, unsigned count)
{
    return bits & (((uint64_t)1 << count) - 1);
}

static inline uint32_t huffman_find(const uint32_t *table, unsigned table_bits, uint64_t bits)
{
    uint32_t entry = table[low_bits(bits, table_bits)];
    if (UNLIKELY((entry & ENTRY_SUBTABLE) != 0))
        entry = table[(entry >> 16) + (low_bits(bits, CODE_BITS_MAX) >> table_bits)];
    return entry;
}

static inline unsigned entry_bits(uint32_t entry)
{
    return entry & 0xff;
}

/* `bits` start with the symbol's code. */
static inline size_t entry_value(uint32_t entry, uint64_t bits)
{
    return (entry >> 16) + (low_bits(bits, entry_bits(entry)) >> (entry >> 8 & 0xf));
}
