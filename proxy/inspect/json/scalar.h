/* What the files that read JSON share about scalars and keys. */
#pragma once

#include "keygate/inspect/json_index.h"

#include <endian.h>

/* Takes a number from the front. */
MUST_USE bool json_skip_number(struct slice *rest);

/* Whether some server would take the key, still escaped, for `name`. Sets `*is_equal` if all would. */
bool json_key_resembles(struct slice key, struct slice name, bool *is_equal);

/*
 * The bit that stands for a key in `keys_seen`, which depends on its first 8 bytes in any case. False if
 * those have an escape or are not ASCII, so that the key could resemble one with another bit. `end` bounds
 * the reading.
 */
static inline bool json_key_bit(struct slice key, const char *end, size_t *bit)
{
    const uint64_t ones = 0x0101010101010101, tops = 0x80 * ones;
    uint64_t word = 0;
    if (end - key.ptr >= (ptrdiff_t)sizeof word)
        memcpy(&word, key.ptr, sizeof word);
    else
        memcpy(&word, key.ptr, size_min(key.len, sizeof word));
    word = le64toh(word) & (key.len < sizeof word ? ((uint64_t)1 << 8 * key.len) - 1 : UINT64_MAX);
    *bit = (size_t)((word | 0x20 * ones) * 0x9e3779b97f4a7c15 >> (64 - JSON_KEY_BITS));
    /* In ASCII, subtracting one sets a top bit only where a byte is zero. */
    return ((word | ((word ^ '\\' * ones) - ones)) & tops) == 0;
}

/* See `key_initial` in json_index.h. Two keys that resemble each other have the same, unless one has 0. */
static inline char json_key_initial(struct slice key)
{
    bool is_plain = key.len > 0 && (signed char)key.ptr[0] > 0 && key.ptr[0] != '\\';
    return (char)(is_plain ? ascii_lower(key.ptr[0]) : 0);
}
