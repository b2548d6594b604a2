/* What building, searching for and matching shapes share. */
#pragma once

#include "keygate/scrub/shapes.h"

enum {
    GRAM_BYTES = 4,
    MARK_BITS = 18,
    BUCKET_BITS = 12,
    PREFIX_REACH = 1024, /* the most bytes that a prefix is taken to span, with its escapes */
};

/* Four bytes by which one prefix shows in one coding. */
struct anchor {
    struct anchor *next; /* in its bucket */
    uint32_t gram;
    const struct shape *shape;
    struct slice prefix;
    enum shape_coding coding;
    unsigned reach; /* from the end of the gram back to the byte in which the prefix starts */
    unsigned shift; /* in base64, how many bytes of its group come before the prefix */
};

/* The first three and the last three bytes of each gram are marked, so it is enough to sample every other
 * place. */
struct anchor_table {
    uint32_t marks[(1 << MARK_BITS) / 32];
    struct anchor *buckets[1 << BUCKET_BITS];
};

/* Of the last three bytes of a gram. */
static inline uint32_t mark_of(uint32_t gram)
{
    return gram * 0x3779b100U >> (32 - MARK_BITS);
}

static inline uint32_t bucket_of(uint32_t gram)
{
    return gram * 0x9e3779b1U >> (32 - BUCKET_BITS);
}

static inline uint32_t gram_at(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

/* A gram leaves these out, so that it is found across the end of a line of base64. */
static inline bool gram_skips(char byte)
{
    return (unsigned char)byte <= ' ';
}

enum shape_match { SHAPE_ABSENT, SHAPE_UNDECIDED, SHAPE_FOUND };

/*
 * shapes_match.c. Whether the anchor's prefix starts at `at`, and a secret follows. With `is_open`, more text
 * may come. If there is none, `find->end` says how far it has read.
 */
enum shape_match shape_match(const struct anchor *anchor, struct slice text, size_t at, bool is_open,
                             struct shape_find *find);

struct shape_search {
    const struct shapes *shapes;
    struct slice text;
    size_t from;     /* a prefix that starts before this is ignored */
    uint64_t offset; /* is added to those of finds */
    bool is_open;    /* more text may come */
    struct shape_listener listener;

    size_t
        undecided_from; /* the start of the first prefix that more text must settle, or the text's length */
    size_t wasted;      /* bytes that were read after prefixes, and proved no secret */
    bool failed;        /* for want of memory */
};

/* shapes_search.c */
void shape_search_run(struct shape_search *search);
