/* A set of bytes, and searches of text for its members, with vector instructions where there are any. */
#pragma once

#include "keygate/base/slice.h"

enum { BYTE_SET_RANGES_MAX = 64, BYTE_SET_ROW_MIN = 8, BYTE_SET_ROW_MAX = 64 };

/* The same set in the form that each kind of vectors needs. */
struct byte_set {
    bool has[256];
    bool has_non_ascii;  /* all of those bytes, or none */
    uint8_t columns[16]; /* of ASCII: for each low half of a byte, a bit for each high half */
    size_t range_count;
    struct {
        uint8_t first, last;
    } ranges[BYTE_SET_RANGES_MAX]; /* of ASCII */
    size_t (*end)(const struct byte_set *set, struct slice text, size_t at);
    size_t (*find_row)(const struct byte_set *set, struct slice text, size_t least);
};

/* Completes a set of which only `has` is filled in. That must say the same of all bytes from 0x80 up. */
void byte_set_seal(struct byte_set *set);

static inline bool byte_set_has(const struct byte_set *set, char byte)
{
    return set->has[(unsigned char)byte];
}

/* The offset of the first byte from `at` that is not in the set, or the text's length. */
static inline size_t byte_set_end(const struct byte_set *set, struct slice text, size_t at)
{
    return set->end(set, text, at);
}

/*
 * The offset of the first `least` bytes in a row that are in the set, or the text's length. `least` is from
 * BYTE_SET_ROW_MIN to BYTE_SET_ROW_MAX.
 */
static inline size_t byte_set_find_row(const struct byte_set *set, struct slice text, size_t least)
{
    return text.len < least ? text.len : set->find_row(set, text, least);
}
