/*
 * Digits that choose a coding, a framing and who makes the wire, a byte that cuts, and then a text. Either
 * the text is compressed and framed here, or it is the wire itself.
 */
#include "scrubbing.h"

#include "keygate/http/websocket.h"

/* The unit tests' compressors, without cmocka. */
#define assert_true(condition) HOLDS(condition)
#define assert_false(condition) HOLDS(!(condition))
#define assert_int_equal(one, other) HOLDS((one) == (other))
#define assert_int_not_equal(one, other) HOLDS((one) != (other))
#include "../unit/scrubber_wire.h"

enum wrapping { UNFRAMED, IN_GRPC, IN_WEBSOCKET, FRAMINGS };
enum { DECODED_MAX = 64 * 1024, BINARY = 2 };

struct trial {
    const struct packing *packing;
    enum wrapping framing;
    bool is_raw;
    struct cutter cutter;
};

static struct slice make_wire(struct trial trial, struct slice text)
{
    struct buffer *wire = scratch(), *packed = scratch();
    pack(&trial.cutter.dice, trial.packing, text, packed);
    struct slice rest = buffer_slice(packed);
    if (trial.framing == IN_GRPC) {
        buffer_add_byte(wire, (char)(trial.packing->coding != CODING_IDENTITY));
        for (int shift = 24; shift >= 0; shift -= 8)
            buffer_add_byte(wire, (char)(rest.len >> shift));
    }
    for (uint8_t opcode = BINARY; trial.framing == IN_WEBSOCKET && rest.len > 0; opcode = 0) {
        struct slice fragment = cut(&trial.cutter, &rest);
        websocket_write_header(
            &(struct websocket_frame){ .final = rest.len == 0, .opcode = opcode, .length = fragment.len },
            wire);
        buffer_add(wire, fragment);
    }
    buffer_add(wire, rest);
    return buffer_slice(wire);
}

/* The libraries' own decoders are for sound streams. For any other, keygate's gives what it can. */
static void decode(struct trial trial, struct slice bytes, struct buffer *out)
{
    if (!trial.is_raw || trial.packing->coding == CODING_IDENTITY)
        unpack(trial.packing, bytes, out);
    else if (!coding_decode(trial.packing->coding, bytes, DECODED_MAX, out))
        out->failed = false;
}

/* All that a client can get out of the bytes. */
static struct slice read_as_client(struct trial trial, struct slice wire)
{
    struct buffer *text = scratch();
    if (trial.framing == IN_WEBSOCKET)
        return buffer_slice(websocket_read(wire).messages);
    if (trial.framing == UNFRAMED) {
        decode(trial, wire, text);
        return buffer_slice(text);
    }
    for (uint64_t flags, len; slice_take_number(&wire, 1, &flags) && slice_take_number(&wire, 4, &len);
         wire = slice_from(wire, len)) {
        if (flags & 1)
            decode(trial, slice_head(wire, len), text);
        else
            buffer_add(text, slice_head(wire, len));
        buffer_add_byte(text, '\n');
    }
    return buffer_slice(text);
}

static void check_sound_wire(struct trial trial, struct slice wire, struct scrubbed scrubbed)
{
    struct slice sent = read_as_client(trial, wire), got = read_as_client(trial, scrubbed.out);
    HOLDS(scrubbed.result != SCRUB_UNREADABLE);
    HOLDS(scrubbed.result != SCRUB_UNMASKABLE ||
          (scrubbed.hits > 0 && trial.packing->coding != CODING_IDENTITY));
    HOLDS(scrubbed.result != SCRUB_DONE || got.len == sent.len);
    if (scrubbed.result == SCRUB_DONE && scrubbed.hits == 0)
        SAME(got, sent);
    HOLDS(!contains(got, expand(SLICE("$B"), "")));
}

void fuzz_scrubber(struct slice input)
{
    struct trial trial = { .packing = &PACKINGS[take_byte(&input) % COUNT_OF(PACKINGS)] };
    trial.framing = take_byte(&input) % FRAMINGS;
    trial.is_raw = take_byte(&input) % 2;
    trial.cutter = take_cutter(&input);
    if (trial.framing == IN_WEBSOCKET)
        trial.packing = &PACKINGS[0];

    bool is_grpc = trial.framing == IN_GRPC;
    struct field fields[] = {
        { SLICE("content-type"), slice_of(is_grpc ? "application/grpc" : "text/plain") },
        { slice_of(is_grpc ? "grpc-encoding" : "content-encoding"), slice_of(trial.packing->name) },
    };
    struct response response = { .status = trial.framing == IN_WEBSOCKET ? 101 : 200,
                                 .fields = { fields, COUNT_OF(fields) },
                                 .has_body = true };
    struct slice text = expand(input, ""), wire = trial.is_raw ? text : make_wire(trial, text);
    check_block_readers(text, trial.cutter.dice);
    struct scrubbed pieced = scrub_in_pieces(&response, trial.cutter, wire);
    check_no_key(read_as_client(trial, pieced.out));
    if (!trial.is_raw)
        check_sound_wire(trial, wire, pieced);
    if (trial.framing == IN_WEBSOCKET)
        return; /* its fragments are written afresh */

    HOLDS(pieced.hits > 0 || slice_starts_with(wire, pieced.out));
    HOLDS(pieced.result != SCRUB_DONE || pieced.out.len == wire.len);
    struct scrubbed whole = scrub_in_pieces(&response, (struct cutter){ 0 }, wire);
    if (whole.result == SCRUB_DONE && pieced.result == SCRUB_DONE)
        SAME(whole.out, pieced.out);
}
