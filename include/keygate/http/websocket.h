/* WebSocket frames (RFC 6455, section 5.2), with no extension in use. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/parsed.h"
#include "keygate/http/refusal.h"

enum { WEBSOCKET_CONTINUATION = 0, WEBSOCKET_FIRST_CONTROL = 8 };

struct websocket_frame {
    bool final;
    uint8_t opcode;
    uint64_t length;
    bool is_masked; /* as a client's are */
    char mask[4];
};

/* Takes the header of a server's frame from the front, and leaves its payload. */
MUST_USE enum parsed websocket_take_header(struct slice *input, struct websocket_frame *frame);
/* Appends a frame's header. */
void websocket_write_header(const struct websocket_frame *frame, struct buffer *out);

/* A client's message, or control frame, with its mask taken off. */
struct websocket_message {
    struct websocket_frame frame; /* its first */
    struct buffer payload;
};

/* Puts a client's messages together. It starts zeroed. */
struct websocket_reader {
    struct buffer header;         /* of the next frame, as far as it has come */
    struct websocket_frame frame; /* whose payload is coming */
    uint64_t position;            /* in that payload */
    bool in_frame, in_message;
    struct websocket_message data, control;
};

/*
 * Takes input until a message or control frame is whole, and sets `*message` to that or to NULL. The caller
 * empties its payload before reading on. A message of more than `most` bytes is refused.
 */
MUST_USE struct refusal websocket_take_message(struct websocket_reader *reader, struct slice *input,
                                               uint64_t most, struct websocket_message **message);
/* Makes one frame of the message: masks its payload, and appends the header that goes before that. */
void websocket_seal_message(struct websocket_message *message, struct buffer *header);
size_t websocket_reader_memory(const struct websocket_reader *reader);
void websocket_reader_free(struct websocket_reader *reader);
