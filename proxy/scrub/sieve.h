/* The two ways in which a stream is passed through needles, whatever frames it. */
#pragma once

#include "keygate/http/coding.h"
#include "keygate/scrub/finder.h"
#include "keygate/scrub/scrubber.h"

/* For plain bytes: masks keys, and keeps back a tail that could be the start of one. */
struct sieve {
    struct buffer tail, masked_tail;
    size_t released; /* how much of the tail has been passed on after all, and is kept only to be searched */
};

/* Appends what is safe to pass on. With `last`, that is all of it. */
void sieve_pass(struct sieve *sieve, struct scrub *scrub, struct slice bytes, bool last, struct buffer *out);
/* Appends what is held back, but for its last `kept` bytes. A key that starts there is masked from there on.
 */
void sieve_release(struct sieve *sieve, size_t kept, struct buffer *out);
void sieve_free(struct sieve *sieve);

static inline size_t sieve_memory(const struct sieve *sieve)
{
    return sieve->tail.size + sieve->masked_tail.size;
}

enum { MILESTONES_MAX = 16 };

/*
 * For compressed bytes, which cannot be masked. They are passed on unchanged, but only as far as they decode
 * to text that cannot be the start of a key.
 */
struct packed_sieve {
    struct decoder *decoder;
    bool draining; /* the decoder has more to give without more input */
    bool yielded;  /* it has given something since the last milestone */
    struct finder plain;
    struct finder raw; /* a key may also stand in the compressed bytes as it is: in a gzip comment, say */
    uint64_t decoded;
    struct buffer held;
    /* The first `held` bytes decode to no more than the first `decoded`. */
    struct milestone {
        size_t held;
        uint64_t decoded;
    } milestones[MILESTONES_MAX];
    size_t milestone_count;
};

MUST_USE bool packed_sieve_start(struct packed_sieve *sieve, enum coding coding);
/* Takes all of `input` unless it fails or the scrub's budget runs out, which gives SCRUB_BUSY. */
MUST_USE enum scrub_result packed_sieve_pass(struct packed_sieve *sieve, struct scrub *scrub,
                                             struct slice *input, struct buffer *out);
/* As scrubber_pause(). */
void packed_sieve_pause(struct packed_sieve *sieve, const struct needles *needles, struct buffer *out);
MUST_USE enum scrub_result packed_sieve_end(struct packed_sieve *sieve, struct buffer *out);
/* Also for a zeroed one. It can be started again. */
void packed_sieve_free(struct packed_sieve *sieve);
