#include "keygate/scrub/searched_blocks.h"

typedef uint64_t word_pair __attribute__((vector_size(16)));

static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    return sum ^ sum >> 29;
}

/* Fletcher's two sums in eight lanes, which takes two additions for 16 bytes. */
static uint64_t add_block(uint64_t sum, const char *block)
{
    enum { PAIRS = 4 };
    word_pair firsts[PAIRS] = { 0 }, seconds[PAIRS] = { 0 };
    for (size_t at = 0; at < SEARCHED_BLOCK_BYTES; at += sizeof firsts) {
#pragma GCC unroll 4
        for (size_t i = 0; i < PAIRS; i++) {
            word_pair words;
            memcpy(&words, block + at + i * sizeof words, sizeof words);
            firsts[i] += words;
            seconds[i] += firsts[i];
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < PAIRS; i++)
        sum = mix(mix(mix(mix(sum, firsts[i][0]), firsts[i][1]), seconds[i][0]), seconds[i][1]);
    return sum;
}

static uint32_t *ways_of(struct searched_blocks *searched, uint64_t sum)
{
    return searched->sums[(sum >> 32) % COUNT_OF(searched->sums)];
}

static bool is_known(struct searched_blocks *searched, uint64_t sum)
{
    const uint32_t *ways = ways_of(searched, sum);
    bool found = false;
    for (size_t i = 0; i < SEARCHED_BLOCK_WAYS; i++)
        found |= ways[i] == ((uint32_t)sum | 1);
    return found;
}

static void remember(struct searched_blocks *searched, uint64_t sum)
{
    uint32_t *ways = ways_of(searched, sum);
    memmove(ways + 1, ways, (SEARCHED_BLOCK_WAYS - 1) * sizeof *ways);
    ways[0] = (uint32_t)sum | 1;
}

bool searched_blocks_pass(struct searched_blocks *searched, uint64_t *chain, struct shape_stream *stream,
                          const struct shapes *shapes, struct slice bytes, struct shape_listener listener)
{
    struct slice skipped = slice_head(bytes, 0);
    for (struct slice block; slice_take(&bytes, SEARCHED_BLOCK_BYTES, &block);) {
        *chain = add_block(*chain, block.ptr);
        if (stream->undecided == 0 && is_known(searched, *chain)) {
            skipped.len += block.len;
            continue;
        }
        shape_stream_skip(stream, skipped);
        skipped = slice_head(bytes, 0);
        if (!shape_stream_pass(stream, shapes, block, false, listener))
            return false;
        if (stream->undecided == 0 && !is_known(searched, *chain))
            remember(searched, *chain);
    }
    shape_stream_skip(stream, skipped);
    return shape_stream_pass(stream, shapes, bytes, false, listener);
}
