/* What building needles and searching with them share. */
#pragma once

#include "keygate/keys/needles.h"

enum { ANCHOR_MAX = 16, FILTER_BITS = 15 };

/* One spelling of one key. */
struct needle {
    struct needle *next;
    char credential[NAME_SIZE];
    int base64_phase; /* where in a group of four it starts; -1 if it is not base64 */
    uint64_t anchor;  /* the hash of its last bytes, which unlike its first are not a known prefix */
    size_t len;
    char bytes[];
};

struct needles {
    size_t references;
    bool failed;
    struct needle *first;
    size_t shortest, anchor_len;
    size_t longest_escaped;
    bool has_escape_characters;
    bool in_run[256]; /* bytes that a key, however it is spelled, can be made of */
    uint64_t multipliers[2];
    uint8_t filter[(1 << FILTER_BITS) / 8]; /* a bit for each anchor */
};

/* Of the `anchor_len` bytes before `end`. */
static inline uint64_t anchor_hash(const struct needles *needles, const char *end)
{
    uint64_t first, last;
    memcpy(&first, end - needles->anchor_len, sizeof first);
    memcpy(&last, end - sizeof last, sizeof last);
    uint64_t mixed = first * needles->multipliers[0];
    return ((mixed ^ mixed >> 32) + last) * needles->multipliers[1];
}

static inline size_t filter_index(uint64_t hash)
{
    return hash >> (64 - FILTER_BITS);
}
