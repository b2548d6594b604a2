/* A byte that cuts, then the frames that a server or a client sends. */
#include "scrubbing.h"

#include "keygate/http/websocket.h"

static void check_header(struct slice input)
{
    struct websocket_frame frame, again;
    struct slice rest = input;
    enum parsed parsed = websocket_take_header(&rest, &frame);
    size_t len = input.len - rest.len;
    HOLDS((parsed == PARSED_DONE) == (len > 0) && len <= 2 + sizeof(uint64_t));
    if (parsed != PARSED_DONE)
        return;
    for (size_t i = 0; i < len; i++) {
        struct slice start = exact(slice_head(input, i));
        HOLDS(websocket_take_header(&start, &again) == PARSED_NEEDS_MORE);
    }
    struct buffer *written = scratch();
    websocket_write_header(&frame, written);
    rest = buffer_slice(written);
    HOLDS(written->len <= len && websocket_take_header(&rest, &again) == PARSED_DONE && rest.len == 0);
    HOLDS(again.final == frame.final && again.opcode == frame.opcode && again.length == frame.length);
}

/* Writes the client's messages again, as keygate forwards them, reading `step` bytes at a time. */
static struct slice forward(struct slice wire, size_t step)
{
    struct websocket_reader reader = { 0 };
    struct buffer *out = scratch();
    for (bool is_sound = true; is_sound && wire.len > 0;) {
        struct websocket_message *message;
        struct slice piece = slice_head(wire, step), rest = piece;
        is_sound = !websocket_take_message(&reader, &rest, 65536, &message).code;
        wire = slice_from(wire, piece.len - rest.len);
        if (!message)
            continue;
        websocket_seal_message(message, out);
        buffer_add(out, buffer_slice(&message->payload));
        buffer_free(&message->payload);
    }
    websocket_reader_free(&reader);
    return buffer_slice(out);
}

void fuzz_websocket(struct slice input)
{
    struct cutter cutter = take_cutter(&input);
    struct slice wire = expand(input, "");
    check_header(wire);
    struct slice forwarded = forward(wire, SIZE_MAX);
    HOLDS(slice_equal(forwarded, forward(wire, 3)) && slice_equal(forwarded, forward(forwarded, SIZE_MAX)));

    struct response upgrade = { .status = 101, .has_body = true };
    struct scrubbed whole = scrub_in_pieces(&upgrade, (struct cutter){ 0 }, wire);
    struct scrubbed pieced = scrub_in_pieces(&upgrade, cutter, wire);
    struct websocket_reading sent = websocket_read(wire), got = websocket_read(pieced.out);
    HOLDS(whole.result == pieced.result);
    check_no_key(buffer_slice(got.messages));
    check_no_key(buffer_slice(got.controls));
    if (pieced.hits == 0) {
        HOLDS(slice_starts_with(buffer_slice(sent.messages), buffer_slice(got.messages)));
        HOLDS(slice_starts_with(buffer_slice(sent.controls), buffer_slice(got.controls)));
    }
    if (pieced.result == SCRUB_DONE)
        HOLDS(sent.is_whole && got.is_whole && got.controls->len == sent.controls->len);
}
