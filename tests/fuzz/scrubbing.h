/* Passing a response's body through the scrubber, and reading frames as a client would. */
#pragma once

#include "fuzz.h"

#include "keygate/scrub/scrubber.h"

struct scrubbed {
    enum scrub_result result; /* BUSY for a bomb, which is given up on */
    size_t hits;
    struct slice out;
};

struct scrubbed scrub_in_pieces(const struct response *response, struct cutter cutter, struct slice wire);
/* Fails if a kind of vectors reads or masks the text otherwise than the plain path. */
void check_block_readers(struct slice text, struct dice dice);
/* Fails if the text has KEY, as it is or behind one layer of escapes. */
void check_no_key(struct slice text);

/* Each message or control frame is followed by a line end, and the last may be unfinished. */
struct websocket_reading {
    struct buffer *messages, *controls;
    bool is_whole;
};

struct websocket_reading websocket_read(struct slice wire);
