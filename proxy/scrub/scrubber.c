#include "message_ends.h"
#include "sieve.h"

#include "keygate/http/websocket.h"

#include <stdlib.h>

enum { GRPC_PREFIX_LEN = 5, GRPC_COMPRESSED = 1, GRPC_WEB_TRAILERS = 0x80 };

struct scrubber {
    enum { FRAMING_NONE, FRAMING_GRPC, FRAMING_WEBSOCKET } framing;
    enum coding coding; /* of the body, or of each gRPC message that says it is compressed */
    struct sieve sieve;
    struct message_ends ends;   /* in a body that has no framing, and is not compressed */
    struct packed_sieve packed; /* in use while it has a decoder */
    struct buffer backlog;      /* input that the budget did not reach */

    struct buffer header; /* of the next frame, as far as it has come */
    bool in_frame;
    uint64_t left; /* of the frame's payload */

    struct websocket_frame frame;
    bool in_message;
    uint8_t opcode;        /* for the message's next frame out */
    struct buffer payload; /* of a control frame, or of a fragment on its way out */
};

/* Connect's streams compress inside frames of their own, which are not read. */
static bool offers_unreadable_extension(struct slice name)
{
    return slice_equal_nocase(name, SLICE("sec-websocket-extensions")) ||
           slice_equal_nocase(name, SLICE("connect-accept-encoding"));
}

static bool offers_grpc_codings(struct slice name)
{
    return slice_equal_nocase(name, SLICE("grpc-accept-encoding"));
}

static bool offers_codings(struct slice name)
{
    return slice_equal_nocase(name, SLICE("accept-encoding")) || offers_grpc_codings(name);
}

/* gRPC-Web can wrap its frames in base64, and they are then read only as text. */
static bool fields_say_grpc_in_text(struct fields fields)
{
    const struct field *type = fields_find(fields, SLICE("content-type"));
    struct slice value = type ? type->value : SLICE("");
    return slice_skip_nocase(&value, SLICE("application/grpc-web-text"));
}

void scrubber_limit_offers(struct fields *fields, struct buffer *text)
{
    fields_remove(fields, offers_unreadable_extension);
    if (fields_say_grpc_in_text(*fields))
        fields_remove(fields, offers_grpc_codings);
    size_t room = 0;
    for (size_t i = 0; i < fields->count; i++)
        room += offers_codings(fields->items[i].name) ? fields->items[i].value.len + sizeof "identity" : 0;
    if (room == 0 || !buffer_reserve(text, room)) /* so that the text does not move below */
        return;
    for (size_t i = 0; i < fields->count; i++) {
        size_t start = text->len;
        if (offers_codings(fields->items[i].name) && coding_limit_offer(fields->items[i].value, text))
            fields->items[i].value = slice_from(buffer_slice(text), start);
    }
}

struct refusal scrubber_new(const struct response *response, struct scrubber **scrubber)
{
    struct scrubber made = { .coding = coding_of_response(response) };
    bool readable = coding_of(response->fields, SLICE("connect-content-encoding")) == CODING_IDENTITY;
    if (response->status == 101) {
        made.framing = FRAMING_WEBSOCKET;
        readable = !fields_find(response->fields, SLICE("sec-websocket-extensions"));
    } else if (fields_say_grpc(response->fields)) {
        made.framing = FRAMING_GRPC;
        readable = made.coding == CODING_IDENTITY;
        made.coding = coding_of(response->fields, SLICE("grpc-encoding"));
    } else {
        readable &= coding_of(response->fields, SLICE("grpc-encoding")) == CODING_IDENTITY;
    }
    if (!readable || made.coding == CODING_UNREADABLE)
        return REFUSE(UPSTREAM_PROTOCOL, "the response is in a coding that cannot be checked for keys");

    made.ends = message_ends_start(response->fields);
    made.backlog.sensitive = made.payload.sensitive = true;
    *scrubber = malloc(sizeof made);
    if (!*scrubber)
        return OUT_OF_MEMORY;
    **scrubber = made;
    bool packed = made.framing == FRAMING_NONE && made.coding != CODING_IDENTITY;
    return !packed || packed_sieve_start(&(*scrubber)->packed, made.coding) ? NO_REFUSAL : OUT_OF_MEMORY;
}

size_t scrubber_memory(const struct scrubber *scrubber)
{
    if (!scrubber)
        return 0;
    const struct packed_sieve *packed = &scrubber->packed;
    return sizeof *scrubber + scrubber->backlog.size + scrubber->header.size + scrubber->payload.size +
           sieve_memory(&scrubber->sieve) + packed->plain.tail.size + packed->raw.tail.size +
           packed->held.size + decoder_memory(packed->decoder);
}

void scrubber_free(struct scrubber *scrubber)
{
    if (!scrubber)
        return;
    sieve_free(&scrubber->sieve);
    packed_sieve_free(&scrubber->packed);
    buffer_free(&scrubber->backlog);
    buffer_free(&scrubber->header);
    buffer_free(&scrubber->payload);
    free(scrubber);
}

static enum parsed begin_grpc_message(struct scrubber *scrubber, struct buffer *out)
{
    struct slice prefix = buffer_slice(&scrubber->header);
    uint64_t flags;
    if (!slice_take_number(&prefix, 1, &flags) ||
        !slice_take_number(&prefix, GRPC_PREFIX_LEN - 1, &scrubber->left))
        return PARSED_NEEDS_MORE;
    if (flags & ~(uint64_t)(GRPC_COMPRESSED | GRPC_WEB_TRAILERS))
        return PARSED_MALFORMED;
    if ((flags & GRPC_COMPRESSED) &&
        (scrubber->coding == CODING_IDENTITY || !packed_sieve_start(&scrubber->packed, scrubber->coding)))
        return PARSED_MALFORMED;
    buffer_add(out, buffer_slice(&scrubber->header));
    return PARSED_DONE;
}

static enum scrub_result pass_grpc_payload(struct scrubber *scrubber, struct scrub *scrub,
                                           struct slice *payload, struct buffer *out)
{
    bool last = payload->len == scrubber->left;
    if (!scrubber->packed.decoder) {
        sieve_pass(&scrubber->sieve, scrub, *payload, last, out);
        *payload = slice_from(*payload, payload->len);
        return SCRUB_DONE;
    }
    enum scrub_result result = packed_sieve_pass(&scrubber->packed, scrub, payload, out);
    if (result != SCRUB_DONE || !last)
        return result;
    result = packed_sieve_end(&scrubber->packed, out);
    packed_sieve_free(&scrubber->packed);
    return result;
}

static void write_data_header(struct scrubber *scrubber, bool final, uint64_t length, struct buffer *out)
{
    websocket_write_header(
        &(struct websocket_frame){ .final = final, .opcode = scrubber->opcode, .length = length }, out);
    scrubber->opcode = WEBSOCKET_CONTINUATION;
}

/*
 * A tail that is kept back crosses from one fragment into the next, so fragments are written afresh. A
 * message's last frame releases everything, so its length is known at once, and an unfragmented message stays
 * as it was.
 */
static enum parsed begin_websocket_frame(struct scrubber *scrubber, struct buffer *out)
{
    struct websocket_frame *frame = &scrubber->frame;
    struct slice header = buffer_slice(&scrubber->header);
    enum parsed parsed = websocket_take_header(&header, frame);
    if (parsed != PARSED_DONE)
        return parsed;
    scrubber->left = frame->length;
    if (frame->opcode >= WEBSOCKET_FIRST_CONTROL)
        return PARSED_DONE;
    if (scrubber->in_message != (frame->opcode == WEBSOCKET_CONTINUATION))
        return PARSED_MALFORMED;
    if (!scrubber->in_message)
        scrubber->opcode = frame->opcode;
    scrubber->in_message = !frame->final;
    if (frame->final)
        write_data_header(scrubber, true, scrubber->sieve.tail.len + frame->length, out);
    return PARSED_DONE;
}

static enum scrub_result pass_websocket_payload(struct scrubber *scrubber, struct scrub *scrub,
                                                struct slice *payload, struct buffer *out)
{
    struct slice bytes = *payload;
    bool last = bytes.len == scrubber->left;
    *payload = slice_from(bytes, bytes.len);
    if (scrubber->frame.opcode >= WEBSOCKET_FIRST_CONTROL) {
        buffer_add(&scrubber->payload, bytes);
        if (!last)
            return SCRUB_DONE;
        struct sieve own = { 0 };
        websocket_write_header(&scrubber->frame, out);
        sieve_pass(&own, scrub, buffer_slice(&scrubber->payload), true, out);
        sieve_free(&own);
    } else if (scrubber->frame.final) {
        sieve_pass(&scrubber->sieve, scrub, bytes, last, out);
    } else {
        sieve_pass(&scrubber->sieve, scrub, bytes, false, &scrubber->payload);
        if (scrubber->payload.len > 0)
            write_data_header(scrubber, false, scrubber->payload.len, out);
        buffer_add(out, buffer_slice(&scrubber->payload));
    }
    out->failed |= scrubber->payload.failed;
    buffer_free(&scrubber->payload);
    return SCRUB_DONE;
}

static enum scrub_result pass_frames(struct scrubber *scrubber, struct scrub *scrub, struct slice *input,
                                     struct buffer *out)
{
    bool grpc = scrubber->framing == FRAMING_GRPC;
    for (;;) {
        for (struct slice byte; !scrubber->in_frame;) {
            if (!slice_take(input, 1, &byte))
                return SCRUB_DONE;
            buffer_add(&scrubber->header, byte);
            enum parsed parsed =
                grpc ? begin_grpc_message(scrubber, out) : begin_websocket_frame(scrubber, out);
            if (parsed == PARSED_MALFORMED || scrubber->header.failed)
                return SCRUB_UNREADABLE;
            scrubber->in_frame = parsed == PARSED_DONE;
        }
        buffer_truncate(&scrubber->header, 0);

        struct slice payload = slice_head(*input, size_min(input->len, scrubber->left)), rest = payload;
        enum scrub_result result =
            (grpc ? pass_grpc_payload : pass_websocket_payload)(scrubber, scrub, &rest, out);
        *input = slice_from(*input, payload.len - rest.len);
        scrubber->left -= payload.len - rest.len;
        if (result != SCRUB_DONE || scrubber->left > 0)
            return result;
        scrubber->in_frame = false;
    }
}

static void pass_plain(struct scrubber *scrubber, struct scrub *scrub, struct slice bytes, struct buffer *out)
{
    sieve_pass(&scrubber->sieve, scrub, bytes, false, out);
    sieve_release(&scrubber->sieve, message_ends_pass(&scrubber->ends, bytes), out);
}

enum scrub_result scrubber_pass(struct scrubber *scrubber, struct scrub *scrub, struct slice bytes,
                                struct buffer *out)
{
    struct buffer backlog = scrubber->backlog;
    struct slice input = backlog.len > 0 ? buffer_slice(&backlog) : bytes;
    scrubber->backlog = (struct buffer){ .sensitive = true };

    enum scrub_result result = SCRUB_DONE;
    if (scrubber->framing != FRAMING_NONE)
        result = pass_frames(scrubber, scrub, &input, out);
    else if (scrubber->packed.decoder)
        result = packed_sieve_pass(&scrubber->packed, scrub, &input, out);
    else
        pass_plain(scrubber, scrub, input, out);

    if (result == SCRUB_BUSY)
        buffer_add(&scrubber->backlog, input);
    buffer_free(&backlog);
    return out->failed || scrubber->backlog.failed ? SCRUB_UNREADABLE : result;
}

/* With framing, only an unfinished message is ever held back, and the client could not use it. */
void scrubber_pause(struct scrubber *scrubber, const struct needles *needles, struct buffer *out)
{
    if (scrubber->framing != FRAMING_NONE)
        return;
    if (scrubber->packed.decoder)
        packed_sieve_pause(&scrubber->packed, needles, out);
    else if (needles_can_spare(needles, buffer_slice(&scrubber->sieve.tail)))
        sieve_release(&scrubber->sieve, 0, out);
}

/* The tail of a frame that was cut short is not released: the client could not use it. */
enum scrub_result scrubber_end(struct scrubber *scrubber, struct scrub *scrub, struct buffer *out)
{
    enum scrub_result result = SCRUB_DONE;
    if (scrubber->framing != FRAMING_NONE)
        result = scrubber->in_frame || scrubber->header.len > 0 ? SCRUB_UNREADABLE : SCRUB_DONE;
    else if (scrubber->packed.decoder)
        result = packed_sieve_end(&scrubber->packed, out);
    else
        sieve_pass(&scrubber->sieve, scrub, SLICE(""), true, out);
    return out->failed ? SCRUB_UNREADABLE : result;
}
