/* What building needles and searching with them share. */
#pragma once

#include "keygate/base/byte_set.h"
#include "keygate/scrub/needles.h"

enum {
    ANCHOR_MAX = 32,
    GRAM_LEN = 8,
    STRIDE_MAX = 64, /* a power of two */
    TAIL_MAX = GRAM_LEN + STRIDE_MAX - 1,
};

/* One spelling of one key. Only keyed hashes of it are kept, so needles need not be kept out of swap. */
struct needle {
    struct needle *next;
    struct needle *next_in_bucket;
    char credential[NAME_SIZE];
    int base64_phase;     /* where in a group of four it starts; -1 if it is not base64 */
    uint64_t anchor;      /* the hash of its last bytes, which unlike its first are not a known prefix */
    struct digest digest; /* of all of it */
    size_t len;
    char tail[TAIL_MAX]; /* its last bytes, until sealing has indexed them and wiped them */
};

/* If a key has one byte of a kind, all of that kind are taken for parts of keys, so that tells little. */
enum byte_kind {
    KIND_USUAL = 1,
    KIND_PUNCTUATION = 2,
    KIND_SPACE = 4,
    KIND_NOT_ASCII = 8,
    KIND_CONTROL = 16,
    KIND_CLOSING = 32, /* the brackets that JSON ends with */
};

enum byte_class {
    BYTE_IN_RUN,       /* a key, however it is spelled, can be made of these */
    BYTE_PLAIN_IN_RUN, /* those of them that start no escape */
    BYTE_HELD_BACK, /* those in a run, and every other printable one but the space and those of KIND_CLOSING
                     */
    BYTE_IN_BASE64_LINE, /* a digit of either alphabet, or a part of its escape */
    BYTE_HEX,
    BYTE_LITERAL, /* it starts no escape, and ends no line */
    BYTE_CLASSES
};

/* What a byte can be in the hex of a key. */
enum hex_role { HEX_FIRST_DIGIT = 1, HEX_SECOND_DIGIT = 2 };

enum escape { ESCAPE_PERCENT = 1, ESCAPE_BACKSLASH = 2, ESCAPE_ENTITY = 4, ESCAPES_ALL = 7 };

/* Random, and in locked memory. It keys all the hashes. */
struct needle_seed {
    uint64_t digest_key[2], anchor_keys[4], mark_keys[2];
    uint64_t gram_multipliers[2];
};

/* Where in a text needles may end. needles_index.c says how. */
struct needle_index {
    size_t anchor_words[3]; /* how far before an anchor's last word its others are */
    size_t stride;          /* from one sampled gram to the next */
    uint8_t *distances;     /* two tables, one after the other */
    unsigned table_bits;    /* each has 2 to this power of places */
    uint32_t *marks;        /* as many as both have places */
    unsigned bucket_bits;   /* an anchor's first bits, which choose its bucket */
    struct needle **buckets;
};

struct needles {
    size_t references;
    bool failed;
    struct needle *first;
    size_t count, shortest;
    size_t reach;   /* the most bytes that a key is taken to span, with what must be seen before it */
    unsigned kinds; /* of enum byte_kind: those that the keys have */
    unsigned escapes_in_keys; /* of enum escape: those that a part of a key could be mistaken for */
    bool has_dots;            /* a key starts with a dot, or has two in a row */
    struct needle_seed *seed;
    struct needle_index index;
    struct byte_set classes[BYTE_CLASSES];
    uint8_t hex_roles[256]; /* of enum hex_role, for each byte */
};

struct digest needles_digest(const struct needles *needles, struct slice text);

/* needles_index.c. Indexes the needles by their tails. False if there is no memory. */
MUST_USE bool index_build(struct needles *needles);
void index_free(struct needle_index *index);
/* The first sample from this one on that leads to a mark, or one beyond the text. Timing can show this much.
 */
size_t index_next_marked(const struct needles *needles, struct slice text, size_t sample);
/*
 * Finds the next needle in a text, and the offset at which it ends. Of several that end there, it gives the
 * longest. `*sample` keeps its place, and starts as the length of the shortest needle. NULL if there are no
 * more.
 */
const struct needle *index_next(const struct needles *needles, struct slice text, size_t *sample,
                                size_t *end);

static inline bool is_of_class(const struct needles *needles, char byte, enum byte_class wanted)
{
    return byte_set_has(&needles->classes[wanted], byte);
}

/* The offset of the first byte from `at` that is not of the class, or the text's length. */
static inline size_t end_of_class(const struct needles *needles, struct slice text, size_t at,
                                  enum byte_class wanted)
{
    return byte_set_end(&needles->classes[wanted], text, at);
}

/* A stretch of text that could hold a key. */
struct run {
    struct slice text;
    bool is_wrapped; /* it goes on over line ends, as base64 does */
    bool is_plain;   /* it is not wrapped, and none of its bytes starts an escape */
};

/* needles_runs.c. Takes the next run that is as long as a key, and what comes before it. */
MUST_USE bool take_run(const struct needles *needles, struct slice *rest, struct run *run);
/* False if the text cannot have a key in hex. It looks at only a few of its bytes. */
bool may_have_hex(const struct needles *needles, struct slice text);
/* As take_run(), for hex digits that are enough for a key. */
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
/* Takes one of these escapes, and returns how many bytes it stands for. 0 if there is none at the front. */
size_t take_escape(struct slice *rest, unsigned escapes, char out[4]);
/* Undoes one layer of these escapes, and drops line ends and the indentation after them. */
void decode_run(const struct needles *needles, struct slice run, unsigned escapes, struct decoded *out);
/* Undoes one more layer. False if there was none. */
bool decode_again(const struct needles *needles, unsigned escapes, struct decoded *decoded);
/* `digits` are a part of `run`. An odd one at their end is ignored. */
void decode_hex(struct slice run, struct slice digits, struct decoded *out);
