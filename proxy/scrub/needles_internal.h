/* What building needles and searching with them share. */
#pragma once

#include "keygate/scrub/needles.h"

enum { ANCHOR_MAX = 16, FILTER_BITS = 15, PROBE_LEN = 4 };

/* One spelling of one key. Only keyed hashes of it are kept, so needles need not be kept out of swap. */
struct needle {
    struct needle *next;
    char credential[NAME_SIZE];
    int base64_phase;     /* where in a group of four it starts; -1 if it is not base64 */
    uint64_t anchor;      /* the hash of its last bytes, which unlike its first are not a known prefix */
    struct digest digest; /* of all of it */
    size_t len;
    char tail[ANCHOR_MAX]; /* its last bytes, until sealing makes the anchor of them */
};

/* If a key has one byte of a kind, all of that kind are taken for parts of keys, so that tells little. */
enum byte_kind {
    KIND_USUAL = 1,
    KIND_PUNCTUATION = 2,
    KIND_SPACE = 4,
    KIND_NOT_ASCII = 8,
    KIND_CONTROL = 16
};

enum byte_class {
    BYTE_IN_RUN = 1,         /* a key, however it is spelled, can be made of these */
    BYTE_HELD_BACK = 2,      /* those, and every other printable one but the space */
    BYTE_IN_BASE64_LINE = 4, /* a digit of either alphabet, or a part of its escape */
    BYTE_HEX = 8,
    BYTE_LITERAL = 16, /* it starts no escape, and ends no line */
};

enum escape { ESCAPE_PERCENT = 1, ESCAPE_BACKSLASH = 2, ESCAPE_ENTITY = 4, ESCAPES_ALL = 7 };

/* Random, and in locked memory. It keys both hashes. */
struct needle_seed {
    uint64_t multipliers[2];
};

struct needles {
    size_t references;
    bool failed;
    struct needle *first;
    size_t shortest, anchor_len;
    size_t reach;   /* the most bytes that a key is taken to span, with what must be seen before it */
    unsigned kinds; /* of enum byte_kind: those that the keys have */
    unsigned escapes_in_keys; /* of enum escape: those that a part of a key could be mistaken for */
    uint8_t classes[256];     /* of enum byte_class, for each byte */
    struct needle_seed *seed;
    uint8_t filter[(1 << FILTER_BITS) / 8]; /* a bit for each anchor */
};

struct digest needles_digest(const struct needles *needles, struct slice text);

/* Of the `anchor_len` bytes before `end`. */
static inline uint64_t anchor_hash(const struct needles *needles, const char *end)
{
    uint64_t first, last;
    memcpy(&first, end - needles->anchor_len, sizeof first);
    memcpy(&last, end - sizeof last, sizeof last);
    uint64_t mixed = first * needles->seed->multipliers[0];
    return ((mixed ^ mixed >> 32) + last) * needles->seed->multipliers[1];
}

static inline size_t filter_index(uint64_t hash)
{
    return hash >> (64 - FILTER_BITS);
}

static inline bool is_of_class(const struct needles *needles, char byte, enum byte_class wanted)
{
    return needles->classes[(unsigned char)byte] & wanted;
}

/* Whether all the PROBE_LEN bytes from `first` are. */
static inline bool are_of_class(const struct needles *needles, const char *first, enum byte_class wanted)
{
    const unsigned char *bytes = (const unsigned char *)first;
    const uint8_t *classes = needles->classes;
    return classes[bytes[0]] & classes[bytes[1]] & classes[bytes[2]] & classes[bytes[3]] & wanted;
}

/* The offset of the first byte from `at` that is not of the class, or the text's length. */
static inline size_t end_of_class(const struct needles *needles, struct slice text, size_t at,
                                  enum byte_class wanted)
{
    while (at + PROBE_LEN <= text.len && are_of_class(needles, text.ptr + at, wanted))
        at += PROBE_LEN;
    while (at < text.len && is_of_class(needles, text.ptr[at], wanted))
        at++;
    return at;
}

/* A stretch of text that could hold a key. */
struct run {
    struct slice text;
    bool is_wrapped; /* it goes on over line ends, as base64 does */
};

/* needles_runs.c. Takes the next run that is as long as a key, and what comes before it. */
MUST_USE bool take_run(const struct needles *needles, struct slice *rest, struct run *run);
/* The same for hex digits that are enough for a key. */
MUST_USE bool take_hex_digits(const struct needles *needles, struct slice *rest, struct slice *digits);

/* Where in a run one decoded byte was spelled. */
struct extent {
    uint32_t start, end;
};

/* What a run, or a part of one, decodes to. Its arrays have room for as many items as the run has bytes. */
struct decoded {
    char *bytes;
    struct extent *extents; /* NULL if they are not wanted */
    size_t len;
    bool is_from_hex;
};

/* needles_decode.c. Gives the set of enum escape whose first character is in the text. */
unsigned escapes_started_in(struct slice text);
/* Undoes one layer of these escapes, and drops line ends and the indentation after them. */
void decode_run(const struct needles *needles, struct slice run, unsigned escapes, struct decoded *out);
/* Undoes one more layer. False if there was none. */
bool decode_again(const struct needles *needles, unsigned escapes, struct decoded *decoded);
/* `digits` are a part of `run`. An odd one at their end is ignored. */
void decode_hex(struct slice run, struct slice digits, struct decoded *out);
