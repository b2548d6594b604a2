/*
 * Remembers which blocks of text have been searched for shapes. A model is sent its whole conversation on
 * every turn, and telling that a block is not new takes a small part of the time that searching it does.
 *
 * Blocks that are made to look alike can be taken for each other. So this is only for a search that stops
 * nothing.
 */
#pragma once

#include "keygate/scrub/shapes.h"

enum { SEARCHED_BLOCK_BYTES = 8 * 1024, SEARCHED_BLOCKS = 32 * 1024, SEARCHED_BLOCK_WAYS = 4 };

/* For one thread. It starts zeroed. */
struct searched_blocks {
    uint32_t sums[SEARCHED_BLOCKS / SEARCHED_BLOCK_WAYS][SEARCHED_BLOCK_WAYS];
};

/*
 * As shape_stream_pass() for a piece that is not the last, but skips the blocks that it has met before.
 * `*chain` starts as a number for whoever sends the text and for the shapes, and is carried from piece to
 * piece.
 */
MUST_USE bool searched_blocks_pass(struct searched_blocks *searched, uint64_t *chain,
                                   struct shape_stream *stream, const struct shapes *shapes,
                                   struct slice bytes, struct shape_listener listener);
