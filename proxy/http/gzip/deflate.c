#include "deflate.h"

#include <endian.h>

enum {
    SYMBOL_BITS_MAX = 48, /* a length and a distance, with their extra bits */
    LITERALS_USED = 286,
    DISTANCES_USED = 30,
    END_OF_BLOCK = 256,
};

bool bits_are_ready(struct bit_reader *reader, unsigned count)
{
    for (; reader->count < count && reader->rest.len > 0; reader->count += 8) {
        reader->bits |= (uint64_t)(unsigned char)reader->rest.ptr[0] << reader->count;
        reader->rest = slice_from(reader->rest, 1);
    }
    return reader->count >= count;
}

uint64_t bits_take(struct bit_reader *reader, unsigned count)
{
    uint64_t taken = low_bits(reader->bits, count);
    reader->bits >>= count;
    reader->count -= count;
    return taken;
}

/* Each of the read_*() gives the next part, or its own if it must wait for input or for room. */

static enum deflate_part after_block(const struct deflate *deflate)
{
    return deflate->is_last_block ? DEFLATE_ENDED : DEFLATE_BLOCK_TYPE;
}

static enum deflate_part build_codes(struct deflate *deflate, size_t literal_count, size_t distance_count)
{
    if (deflate->lengths[END_OF_BLOCK] == 0)
        return DEFLATE_MALFORMED;
    if (!huffman_build(deflate->literal_table, ALPHABET_LITERALS, deflate->lengths, literal_count))
        return DEFLATE_MALFORMED;
    if (!huffman_build(deflate->distance_table, ALPHABET_DISTANCES, deflate->lengths + literal_count,
                       distance_count))
        return DEFLATE_MALFORMED;
    return DEFLATE_SYMBOLS;
}

/* Section 3.2.6. They are kept, since such a block can be as short as 10 bits. */
static enum deflate_part use_fixed_codes(struct deflate *deflate)
{
    if (deflate->has_fixed_codes)
        return DEFLATE_SYMBOLS;
    deflate->has_fixed_codes = true;
    memset(deflate->lengths, 8, LITERAL_SYMBOLS);
    memset(deflate->lengths + 144, 9, 256 - 144);
    memset(deflate->lengths + 256, 7, 280 - 256);
    memset(deflate->lengths + LITERAL_SYMBOLS, 5, DISTANCE_SYMBOLS);
    return build_codes(deflate, LITERAL_SYMBOLS, DISTANCE_SYMBOLS);
}

static enum deflate_part read_block_type(struct deflate *deflate, struct bit_reader *reader)
{
    if (!bits_are_ready(reader, 3))
        return DEFLATE_BLOCK_TYPE;
    deflate->is_last_block = bits_take(reader, 1);
    switch (bits_take(reader, 2)) {
    case 0:
        bits_take(reader, reader->count % 8);
        return DEFLATE_STORED_LENGTH;
    case 1:
        return use_fixed_codes(deflate);
    case 2:
        return DEFLATE_COUNTS;
    default:
        return DEFLATE_MALFORMED;
    }
}

static enum deflate_part read_stored_length(struct deflate *deflate, struct bit_reader *reader)
{
    if (!bits_are_ready(reader, 32))
        return DEFLATE_STORED_LENGTH;
    deflate->stored_left = bits_take(reader, 16);
    return (deflate->stored_left ^ bits_take(reader, 16)) == UINT16_MAX ? DEFLATE_STORED : DEFLATE_MALFORMED;
}

static enum deflate_part read_stored(struct deflate *deflate, struct bit_reader *reader, size_t wanted)
{
    for (; reader->count > 0 && deflate->stored_left > 0 && deflate->len < wanted; deflate->stored_left--)
        deflate->window[deflate->len++] = (char)bits_take(reader, 8);
    struct slice bytes = slice_head(reader->rest, size_min(deflate->stored_left, wanted - deflate->len));
    if (bytes.len > 0)
        memcpy(deflate->window + deflate->len, bytes.ptr, bytes.len);
    reader->rest = slice_from(reader->rest, bytes.len);
    deflate->len += bytes.len;
    deflate->stored_left -= bytes.len;
    return deflate->stored_left > 0 ? DEFLATE_STORED : after_block(deflate);
}

/* Section 3.2.7, as are the next two. */
static enum deflate_part read_counts(struct deflate *deflate, struct bit_reader *reader)
{
    if (!bits_are_ready(reader, 14))
        return DEFLATE_COUNTS;
    deflate->literal_count = 257 + bits_take(reader, 5);
    deflate->distance_count = 1 + bits_take(reader, 5);
    deflate->length_count = 4 + bits_take(reader, 4);
    deflate->lengths_read = 0;
    deflate->has_fixed_codes = false;
    memset(deflate->lengths, 0, LENGTH_SYMBOLS);
    if (deflate->literal_count > LITERALS_USED || deflate->distance_count > DISTANCES_USED)
        return DEFLATE_MALFORMED;
    return DEFLATE_LENGTH_CODE;
}

static enum deflate_part read_length_code(struct deflate *deflate, struct bit_reader *reader)
{
    static const uint8_t order[LENGTH_SYMBOLS] = { 16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                   11, 4,  12, 3, 13, 2, 14, 1, 15 };
    while (deflate->lengths_read < deflate->length_count) {
        if (!bits_are_ready(reader, 3))
            return DEFLATE_LENGTH_CODE;
        deflate->lengths[order[deflate->lengths_read++]] = (uint8_t)bits_take(reader, 3);
    }
    deflate->lengths_read = 0;
    bool is_sound = huffman_build(deflate->length_table, ALPHABET_LENGTHS, deflate->lengths, LENGTH_SYMBOLS);
    return is_sound ? DEFLATE_LENGTHS : DEFLATE_MALFORMED;
}

static enum deflate_part read_lengths(struct deflate *deflate, struct bit_reader *reader)
{
    enum { REPEAT_LAST = 16 };
    static const struct repeat {
        unsigned extra_bits, least;
    } once = { 0, 1 }, repeats[] = { { 2, 3 }, { 3, 3 }, { 7, 11 } };
    size_t total = deflate->literal_count + deflate->distance_count;
    while (deflate->lengths_read < total) {
        bits_are_ready(reader, LENGTH_BITS);
        uint32_t entry = deflate->length_table[low_bits(reader->bits, LENGTH_BITS)], symbol = entry >> 16;
        struct repeat repeat = entry & ENTRY_LITERAL ? once : repeats[symbol - REPEAT_LAST];
        if (entry_bits(entry) > reader->count ||
            !bits_are_ready(reader, entry_bits(entry) + repeat.extra_bits))
            return DEFLATE_LENGTHS;
        bits_take(reader, entry_bits(entry));
        size_t at = deflate->lengths_read, count = repeat.least + bits_take(reader, repeat.extra_bits);
        if (count > total - at || (symbol == REPEAT_LAST && at == 0))
            return DEFLATE_MALFORMED;
        int length = entry & ENTRY_LITERAL ? (int)symbol : 0;
        memset(deflate->lengths + at, symbol == REPEAT_LAST ? deflate->lengths[at - 1] : length, count);
        deflate->lengths_read += count;
    }
    return build_codes(deflate, deflate->literal_count, deflate->distance_count);
}

/* It may write up to 32 bytes beyond the match. */
static inline void copy_match(char *to, size_t distance, size_t len)
{
    const char *from = to - distance;
    if (distance >= 16) {
        size_t at = 0;
        do {
            memcpy(to + at, from + at, 16);
            memcpy(to + at + 16, from + at + 16, 16);
            at += 32;
        } while (at < len);
    } else if (distance == 1) {
        memset(to, *from, len);
    } else {
        /* Only the first `distance` bytes of each word are right, and the next word overwrites the rest. */
        for (size_t at = 0; at < len; at += distance)
            memmove(to + at, from + at, 16);
    }
}

/*
 * Reads literals and matches for as long as a whole word of input is left, so that it need not count bits. It
 * stops before anything else, and leaves that to read_symbols().
 */
static void read_symbols_quickly(struct deflate *deflate, struct bit_reader *reader, size_t wanted)
{
    if (reader->rest.len < sizeof(uint64_t))
        return;
    const char *next = reader->rest.ptr, *last_word = next + reader->rest.len - sizeof(uint64_t);
    char *window = deflate->window;
    uint64_t bits = reader->bits, word;
    unsigned count = reader->count;
    size_t len = deflate->len;
    memcpy(&word, next, sizeof word);
    bits |= le64toh(word) << count;
    while (next <= last_word && len < wanted) {
        /*
         * All 64 bits are filled, but only whole bytes are counted, and the rest are added again next time.
         * So the last symbol has left enough for this one's code, and looking that up need not wait for the
         * filling.
         */
        uint32_t entry = huffman_find(deflate->literal_table, LITERAL_BITS, bits);
        memcpy(&word, next, sizeof word);
        bits |= le64toh(word) << count;
        next += (63 - count) / 8;
        count |= 56;

        uint64_t after = bits >> entry_bits(entry);
        if (entry & ENTRY_LITERAL) {
            window[len++] = (char)(entry >> 16);
            bits = after;
            count -= entry_bits(entry);
            continue;
        }
        uint32_t far = huffman_find(deflate->distance_table, DISTANCE_BITS, after);
        size_t match_len = entry_value(entry, bits), distance = entry_value(far, after);
        if (UNLIKELY(((entry | far) & (ENTRY_END | ENTRY_INVALID)) != 0 || distance > len))
            break;
        bits = after >> entry_bits(far);
        count -= entry_bits(entry) + entry_bits(far);
        copy_match(window + len, distance, match_len);
        len += match_len;
    }
    *reader = (struct bit_reader){ low_bits(bits, count), count,
                                   slice_from(reader->rest, (size_t)(next - reader->rest.ptr)) };
    deflate->len = len;
}

/* An entry that was found with bits still to come is right if it needs none of those. */
static enum deflate_part read_symbols(struct deflate *deflate, struct bit_reader *reader, size_t wanted)
{
    read_symbols_quickly(deflate, reader, wanted);
    while (deflate->len < wanted) {
        bits_are_ready(reader, SYMBOL_BITS_MAX);
        uint32_t entry = huffman_find(deflate->literal_table, LITERAL_BITS, reader->bits);
        if (entry_bits(entry) > reader->count)
            break;
        if (entry & ENTRY_INVALID)
            return DEFLATE_MALFORMED;
        if (entry & (ENTRY_LITERAL | ENTRY_END)) {
            bits_take(reader, entry_bits(entry));
            if (entry & ENTRY_END)
                return after_block(deflate);
            deflate->window[deflate->len++] = (char)(entry >> 16);
            continue;
        }
        uint64_t after = reader->bits >> entry_bits(entry);
        uint32_t far = huffman_find(deflate->distance_table, DISTANCE_BITS, after);
        if (entry_bits(entry) + entry_bits(far) > reader->count)
            break;
        size_t match_len = entry_value(entry, reader->bits), distance = entry_value(far, after);
        if ((far & ENTRY_INVALID) || distance > deflate->len)
            return DEFLATE_MALFORMED;
        bits_take(reader, entry_bits(entry) + entry_bits(far));
        copy_match(deflate->window + deflate->len, distance, match_len);
        deflate->len += match_len;
    }
    return DEFLATE_SYMBOLS;
}

static enum deflate_part read_part(struct deflate *deflate, struct bit_reader *reader, size_t wanted)
{
    switch (deflate->part) {
    case DEFLATE_BLOCK_TYPE:
        return read_block_type(deflate, reader);
    case DEFLATE_STORED_LENGTH:
        return read_stored_length(deflate, reader);
    case DEFLATE_STORED:
        return read_stored(deflate, reader, wanted);
    case DEFLATE_COUNTS:
        return read_counts(deflate, reader);
    case DEFLATE_LENGTH_CODE:
        return read_length_code(deflate, reader);
    case DEFLATE_LENGTHS:
        return read_lengths(deflate, reader);
    case DEFLATE_SYMBOLS:
        return read_symbols(deflate, reader, wanted);
    default:
        return deflate->part;
    }
}

void deflate_start(struct deflate *deflate)
{
    deflate->part = DEFLATE_BLOCK_TYPE;
    deflate->has_fixed_codes = false;
    deflate->len = 0;
}

void deflate_read(struct deflate *deflate, struct bit_reader *reader, size_t wanted)
{
    while (deflate->len < wanted) {
        enum deflate_part next = read_part(deflate, reader, wanted);
        if (next == deflate->part)
            return;
        deflate->part = next;
    }
}

void deflate_slide(struct deflate *deflate)
{
    memcpy(deflate->window, deflate->window + deflate->len - HISTORY_BYTES, HISTORY_BYTES);
    deflate->len = HISTORY_BYTES;
}
