/* Compares the readers that use vectors with the plain ones, on any text. For unit tests and fuzzers. */
#pragma once

#include "keygate/base/byte_set.h"
#include "keygate/base/vectors.h"
#include "keygate/inspect/json_skim.h"

static inline struct byte_set set_of(struct slice members, bool has_non_ascii)
{
    struct byte_set set = { 0 };
    for (size_t i = 0; i < members.len; i++)
        set.has[(unsigned char)members.ptr[i]] = true;
    for (size_t byte = 0x80; byte < COUNT_OF(set.has); byte++)
        set.has[byte] = has_non_ascii;
    byte_set_seal(&set);
    return set;
}

/* Whether each kind of vectors finds the first row of `least`, and its end, where counting does. */
static inline bool byte_sets_agree(struct slice members, bool has_non_ascii, struct slice text, size_t least)
{
    bool agree = true;
    for (enum vectors vectors = VECTORS_NONE; vectors <= VECTORS_256; vectors++) {
        vectors_limit(vectors);
        struct byte_set set = set_of(members, has_non_ascii);
        size_t start = 0, end = 0;
        for (; end < text.len && (byte_set_has(&set, text.ptr[end]) || end - start < least); end++)
            start = byte_set_has(&set, text.ptr[end]) ? start : end + 1;
        agree &= byte_set_find_row(&set, text, least) == (end - start < least ? text.len : start);
        agree &= byte_set_end(&set, text, start) == end;
    }
    return agree;
}

/* Whether each kind of vectors stops at the same byte, in the same state. */
static inline bool skims_agree(struct json_skim from, struct slice text)
{
    size_t (*skim)(struct json_skim *, struct slice) = from.depth > 1 ? json_skim_nested : json_skim_string;
    struct json_skim plain = from;
    vectors_limit(VECTORS_NONE);
    size_t taken = skim(&plain, text);
    bool agree = true;
    for (enum vectors vectors = VECTORS_128; vectors <= VECTORS_256; vectors++) {
        struct json_skim state = from;
        vectors_limit(vectors);
        agree &= skim(&state, text) == taken && state.depth == plain.depth;
        agree &= state.in_string == plain.in_string && state.in_escape == plain.in_escape;
    }
    return agree;
}

/* One of the states in which a skim can start. */
static inline struct json_skim some_skim(size_t choice)
{
    struct json_skim skim = { .depth = 1 + choice / 3 % 6 };
    skim.in_string = skim.depth == 1 || choice % 3 > 0;
    skim.in_escape = choice % 3 == 2;
    return skim;
}
