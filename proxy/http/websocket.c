#include "keygate/http/websocket.h"

enum {
    FINAL = 0x80,
    RESERVED = 0x70,
    OPCODE = 0x0f,
    MASKED = 0x80,
    SHORT_MAX = 125,
    LENGTH_16 = 126,
    LENGTH_64 = 127
};

enum parsed websocket_take_header(struct slice *input, struct websocket_frame *frame)
{
    struct slice rest = *input;
    uint64_t flags, length;
    if (!slice_take_number(&rest, 1, &flags) || !slice_take_number(&rest, 1, &length))
        return PARSED_NEEDS_MORE;
    if ((flags & RESERVED) || (length & MASKED))
        return PARSED_MALFORMED;
    if (length > SHORT_MAX && !slice_take_number(&rest, length == LENGTH_16 ? 2 : 8, &length))
        return PARSED_NEEDS_MORE;

    *frame = (struct websocket_frame){ flags & FINAL, (uint8_t)(flags & OPCODE), length };
    if (length > INT64_MAX / 2 ||
        (frame->opcode >= WEBSOCKET_FIRST_CONTROL && (!frame->final || length > SHORT_MAX)))
        return PARSED_MALFORMED;
    *input = rest;
    return PARSED_DONE;
}

void websocket_write_header(const struct websocket_frame *frame, struct buffer *out)
{
    unsigned width = frame->length <= SHORT_MAX ? 0 : frame->length <= UINT16_MAX ? 2 : 8;
    buffer_add_byte(out, (char)((frame->final ? FINAL : 0) | frame->opcode));
    buffer_add_byte(out, (char)(width == 0 ? frame->length : width == 2 ? LENGTH_16 : LENGTH_64));
    while (width-- > 0)
        buffer_add_byte(out, (char)(frame->length >> (8 * width) & 0xff));
}
