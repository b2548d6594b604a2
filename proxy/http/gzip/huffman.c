#include "huffman.h"

enum { END_OF_BLOCK = 256, LONGEST_MATCH_SYMBOL = 285, DISTANCES_USED = 30, FIRST_REPEAT = 16 };

/* These give a symbol's entry as if its code took no bits. RFC 1951, section 3.2.5. */
static uint32_t literal_entry(unsigned symbol)
{
    if (symbol < END_OF_BLOCK)
        return symbol << 16 | ENTRY_LITERAL;
    if (symbol == END_OF_BLOCK)
        return ENTRY_END;
    if (symbol >= LONGEST_MATCH_SYMBOL)
        return symbol == LONGEST_MATCH_SYMBOL ? 258U << 16 : ENTRY_INVALID;
    unsigned rank = symbol - END_OF_BLOCK - 1;
    if (rank < 8)
        return (3 + rank) << 16;
    unsigned extra = rank / 4 - 1;
    return (3 + ((4 + rank % 4) << extra)) << 16 | extra;
}

static uint32_t distance_entry(unsigned symbol)
{
    if (symbol >= DISTANCES_USED)
        return ENTRY_INVALID;
    if (symbol < 4)
        return (1 + symbol) << 16;
    unsigned extra = symbol / 2 - 1;
    return (1 + ((2 + symbol % 2) << extra)) << 16 | extra;
}

/* Section 3.2.7. The value of a repeat is its symbol, and its extra bits are left to the reader. */
static uint32_t length_entry(unsigned symbol)
{
    return symbol << 16 | (symbol < FIRST_REPEAT ? ENTRY_LITERAL : 0);
}

static const struct {
    unsigned table_bits;
    uint32_t (*entry_of)(unsigned symbol);
} alphabets[] = {
    [ALPHABET_LITERALS] = { LITERAL_BITS, literal_entry },
    [ALPHABET_DISTANCES] = { DISTANCE_BITS, distance_entry },
    [ALPHABET_LENGTHS] = { LENGTH_BITS, length_entry },
};

static void fill(uint32_t *table, unsigned table_bits, size_t code, unsigned code_bits, uint32_t entry)
{
    for (; code < (size_t)1 << table_bits; code += (size_t)1 << code_bits)
        table[code] = entry;
}

/* Codes are written from their highest bit, so a table has them reversed, and they count up from the left. */
static size_t next_code(size_t code, unsigned code_bits)
{
    size_t bit = (size_t)1 << (code_bits - 1);
    for (; code & bit; bit >>= 1)
        code ^= bit;
    return code | bit;
}

/* Puts the symbols that have codes in the order of those. False if the codes are too many, or leave gaps. */
static bool sort_symbols(const uint8_t *lengths, size_t count, uint16_t *sorted, size_t *used)
{
    size_t starts[CODE_BITS_MAX + 2] = { 0 }, space = 0;
    for (size_t symbol = 0; symbol < count; symbol++) {
        if (lengths[symbol] == 0)
            continue;
        starts[lengths[symbol] + 1]++;
        space += (size_t)1 << (CODE_BITS_MAX - lengths[symbol]);
    }
    for (size_t bits = 1; bits <= CODE_BITS_MAX; bits++)
        starts[bits + 1] += starts[bits];
    *used = starts[CODE_BITS_MAX + 1];
    for (size_t symbol = 0; symbol < count; symbol++) {
        if (lengths[symbol] > 0)
            sorted[starts[lengths[symbol]]++] = (uint16_t)symbol;
    }
    return space == (size_t)1 << CODE_BITS_MAX;
}

bool huffman_build(uint32_t *table, enum alphabet alphabet, const uint8_t *lengths, size_t count)
{
    unsigned table_bits = alphabets[alphabet].table_bits, subtable_bits = CODE_BITS_MAX - table_bits;
    uint16_t sorted[LITERAL_SYMBOLS] = { 0 };
    size_t used;
    if (!sort_symbols(lengths, count, sorted, &used)) {
        /* A block may need only one symbol of an alphabet, or none. */
        if (alphabet == ALPHABET_LENGTHS || used > 1 || (used == 1 && lengths[sorted[0]] > 1))
            return false;
        fill(table, table_bits, 0, 0, ENTRY_INVALID | 1);
    }
    size_t code = 0, prefix = SIZE_MAX, subtable = 0, table_end = (size_t)1 << table_bits;
    for (size_t i = 0; i < used; i++) {
        unsigned bits = lengths[sorted[i]];
        uint32_t entry = alphabets[alphabet].entry_of(sorted[i]) + (bits << 8) + bits;
        if (bits > table_bits && low_bits(code, table_bits) != prefix) {
            prefix = low_bits(code, table_bits);
            subtable = table_end;
            table_end += (size_t)1 << subtable_bits;
            table[prefix] = (uint32_t)subtable << 16 | ENTRY_SUBTABLE;
        }
        if (bits > table_bits)
            fill(table + subtable, subtable_bits, code >> table_bits, bits - table_bits, entry);
        else
            fill(table, table_bits, code, bits, entry);
        code = next_code(code, bits);
    }
    return true;
}
