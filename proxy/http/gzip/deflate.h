/* Reads the blocks of deflate (RFC 1951) into a window. It can stop and go on between any two bytes of input.
 */
#pragma once

#include "huffman.h"

enum {
    HISTORY_BYTES = 32 * 1024, /* the furthest back that a match can be */
    WINDOW_BYTES = 2 * HISTORY_BYTES,
    WINDOW_SLACK = 258 + 32, /* for the longest match, and for copying it in whole words */
};

/* Input, of which some has been taken into `bits`, the first in the lowest. Those above `count` are 0. */
struct bit_reader {
    uint64_t bits;
    unsigned count;
    struct slice rest;
};

/* Whether `count` bits, at most 56, are there to be taken. */
bool bits_are_ready(struct bit_reader *reader, unsigned count);
/* They must be ready. */
uint64_t bits_take(struct bit_reader *reader, unsigned count);

struct deflate {
    enum deflate_part {
        DEFLATE_BLOCK_TYPE,
        DEFLATE_STORED_LENGTH,
        DEFLATE_STORED,
        DEFLATE_COUNTS,
        DEFLATE_LENGTH_CODE,
        DEFLATE_LENGTHS,
        DEFLATE_SYMBOLS,
        DEFLATE_ENDED,
        DEFLATE_MALFORMED,
    } part;
    bool is_last_block, has_fixed_codes;
    size_t stored_left;
    size_t literal_count, distance_count, length_count, lengths_read;
    size_t len; /* of what is in the window */

    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
    uint32_t length_table[LENGTH_ENTRIES];
    uint32_t distance_table[DISTANCE_ENTRIES];
    uint32_t literal_table[LITERAL_ENTRIES];
    char window[WINDOW_BYTES + WINDOW_SLACK];
};

/* Makes it ready for a new stream. Its memory need not have been zeroed. */
void deflate_start(struct deflate *deflate);
/*
 * Decodes until the window has `wanted` bytes, at most WINDOW_BYTES, or the input or the stream ends. The
 * last match may go beyond `wanted`.
 */
void deflate_read(struct deflate *deflate, struct bit_reader *reader, size_t wanted);
/* Keeps only the history in a window that has WINDOW_BYTES or more. */
void deflate_slide(struct deflate *deflate);
