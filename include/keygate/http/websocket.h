/* The header of a WebSocket frame from a server (RFC 6455, section 5.2), with no extension in use. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/parsed.h"

enum { WEBSOCKET_CONTINUATION = 0, WEBSOCKET_FIRST_CONTROL = 8 };

struct websocket_frame {
    bool final;
    uint8_t opcode;
    uint64_t length;
};

/* Takes a frame's header from the front, and leaves its payload. */
MUST_USE enum parsed websocket_take_header(struct slice *input, struct websocket_frame *frame);
/* Appends a frame's header. */
void websocket_write_header(const struct websocket_frame *frame, struct buffer *out);
