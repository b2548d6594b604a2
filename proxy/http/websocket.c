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

static enum parsed take_header(struct slice *input, bool is_masked, struct websocket_frame *frame)
{
    struct slice rest = *input, mask = SLICE("\0\0\0\0");
    uint64_t flags, length;
    if (!slice_take_number(&rest, 1, &flags) || !slice_take_number(&rest, 1, &length))
        return PARSED_NEEDS_MORE;
    if ((flags & RESERVED) || (length & MASKED) != (is_masked ? MASKED : 0))
        return PARSED_MALFORMED;
    length &= ~(uint64_t)MASKED;
    if (length > SHORT_MAX && !slice_take_number(&rest, length == LENGTH_16 ? 2 : 8, &length))
        return PARSED_NEEDS_MORE;
    if (is_masked && !slice_take(&rest, sizeof frame->mask, &mask))
        return PARSED_NEEDS_MORE;

    *frame = (struct websocket_frame){
        .final = flags & FINAL, .opcode = (uint8_t)(flags & OPCODE), .length = length, .is_masked = is_masked
    };
    memcpy(frame->mask, mask.ptr, sizeof frame->mask);
    if (length > INT64_MAX / 2 ||
        (frame->opcode >= WEBSOCKET_FIRST_CONTROL && (!frame->final || length > SHORT_MAX)))
        return PARSED_MALFORMED;
    *input = rest;
    return PARSED_DONE;
}

enum parsed websocket_take_header(struct slice *input, struct websocket_frame *frame)
{
    return take_header(input, false, frame);
}

void websocket_write_header(const struct websocket_frame *frame, struct buffer *out)
{
    unsigned width = frame->length <= SHORT_MAX ? 0 : frame->length <= UINT16_MAX ? 2 : 8;
    buffer_add_byte(out, (char)((frame->final ? FINAL : 0) | frame->opcode));
    uint64_t length = width == 0 ? frame->length : width == 2 ? LENGTH_16 : LENGTH_64;
    buffer_add_byte(out, (char)(length | (frame->is_masked ? MASKED : 0)));
    while (width-- > 0)
        buffer_add_byte(out, (char)(frame->length >> (8 * width) & 0xff));
    if (frame->is_masked)
        buffer_add(out, (struct slice){ frame->mask, sizeof frame->mask });
}

/* To the last `count` bytes of the payload, the first of which is at `position` in its frame. */
static void apply_mask(struct buffer *payload, size_t count, const struct websocket_frame *frame,
                       uint64_t position)
{
    char turned[8];
    for (size_t i = 0; i < sizeof turned; i++)
        turned[i] = frame->mask[(position + i) % sizeof frame->mask];
    uint64_t pad, word;
    memcpy(&pad, turned, sizeof pad);
    size_t at = payload->start + payload->len - count, end = at + count;
    for (; at + sizeof word <= end; at += sizeof word) {
        memcpy(&word, payload->data + at, sizeof word);
        word ^= pad;
        memcpy(payload->data + at, &word, sizeof word);
    }
    for (size_t i = 0; at + i < end; i++)
        payload->data[at + i] = (char)(payload->data[at + i] ^ turned[i]);
}

#define MALFORMED REFUSE(BAD_REQUEST, "a WebSocket frame is malformed, unmasked or compressed")

static struct websocket_message *message_of_frame(struct websocket_reader *reader)
{
    return reader->frame.opcode >= WEBSOCKET_FIRST_CONTROL ? &reader->control : &reader->data;
}

static struct refusal begin_frame(struct websocket_reader *reader, uint64_t most)
{
    struct websocket_message *message = message_of_frame(reader);
    bool continues = reader->frame.opcode == WEBSOCKET_CONTINUATION;
    reader->in_frame = true;
    reader->position = 0;
    buffer_truncate(&reader->header, 0);
    if (!continues)
        message->frame = reader->frame;
    if (message == &reader->control)
        return NO_REFUSAL;
    if (continues != reader->in_message)
        return MALFORMED;
    reader->in_message = !reader->frame.final;
    message->payload.cap = most;
    if (message->payload.len + reader->frame.length > most)
        return REFUSE(OVER_MAX_INSPECT, "a WebSocket message is larger than max_inspect");
    return NO_REFUSAL;
}

static struct refusal read_header(struct websocket_reader *reader, struct slice *input, uint64_t most)
{
    for (struct slice byte; slice_take(input, 1, &byte);) {
        buffer_add(&reader->header, byte);
        if (reader->header.failed)
            return OUT_OF_MEMORY;
        struct slice header = buffer_slice(&reader->header);
        enum parsed parsed = take_header(&header, true, &reader->frame);
        if (parsed != PARSED_NEEDS_MORE)
            return parsed == PARSED_DONE ? begin_frame(reader, most) : MALFORMED;
    }
    return NO_REFUSAL;
}

struct refusal websocket_take_message(struct websocket_reader *reader, struct slice *input, uint64_t most,
                                      struct websocket_message **message)
{
    *message = NULL;
    while (input->len > 0 && !*message) {
        struct refusal refusal = reader->in_frame ? NO_REFUSAL : read_header(reader, input, most);
        if (refusal.code || !reader->in_frame)
            return refusal;
        struct websocket_message *growing = message_of_frame(reader);
        struct slice piece = slice_head(*input, reader->frame.length - reader->position);
        *input = slice_from(*input, piece.len);
        buffer_add(&growing->payload, piece);
        if (growing->payload.failed)
            return OUT_OF_MEMORY;
        apply_mask(&growing->payload, piece.len, &reader->frame, reader->position);
        reader->position += piece.len;
        reader->in_frame = reader->position < reader->frame.length;
        if (!reader->in_frame && reader->frame.final)
            *message = growing;
    }
    return NO_REFUSAL;
}

void websocket_seal_message(struct websocket_message *message, struct buffer *header)
{
    message->frame.final = true;
    message->frame.length = message->payload.len;
    websocket_write_header(&message->frame, header);
    apply_mask(&message->payload, message->payload.len, &message->frame, 0);
}

size_t websocket_reader_memory(const struct websocket_reader *reader)
{
    return reader->header.size + reader->data.payload.size + reader->control.payload.size;
}

void websocket_reader_free(struct websocket_reader *reader)
{
    buffer_free(&reader->header);
    buffer_free(&reader->data.payload);
    buffer_free(&reader->control.payload);
}
