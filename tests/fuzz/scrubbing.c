#include "scrubbing.h"

#include "../unit/block_readers.h"

#include "keygate/inspect/json.h"

enum { BUDGET = 4096, BUSY_TURNS_MAX = 8 };

/* Needles keep to the kind of vectors that was in use when they were sealed. */
static const struct needles *needles_for_key(void)
{
    static struct needles *for_vectors[VECTORS_256 + 1];
    struct needles **needles = &for_vectors[vectors_in_use()];
    if (!*needles) {
        struct secret *key = secret_new(SLICE(KEY));
        HOLDS(key && (*needles = needles_new()));
        needles_add(*needles, "api", key);
        HOLDS(needles_seal(*needles));
        secret_free(key);
    }
    return *needles;
}

void check_block_readers(struct slice text, struct dice dice)
{
    text = exact(slice_from(text, size_min(text.len, roll(&dice, 64))));
    size_t least = BYTE_SET_ROW_MIN + roll(&dice, BYTE_SET_ROW_MAX - BYTE_SET_ROW_MIN + 1);
    HOLDS(byte_sets_agree(slice_head(text, 40), roll(&dice, 2), text, least));
    HOLDS(skims_agree(some_skim(roll(&dice, 18)), text));

    struct buffer *masked[VECTORS_256 + 1];
    for (enum vectors vectors = VECTORS_NONE; vectors <= VECTORS_256 && text.len > 0; vectors++) {
        vectors_limit(vectors);
        masked[vectors] = scratch();
        buffer_add(masked[vectors], text);
        needles_mask(needles_for_key(), text, masked[vectors]->data, &(struct hits){ 0 });
        SAME(buffer_slice(masked[vectors]), buffer_slice(masked[VECTORS_NONE]));
    }
}

struct scrubbed scrub_in_pieces(const struct response *response, struct cutter cutter, struct slice wire)
{
    struct scrubber *scrubber = NULL;
    struct scrub scrub = { .needles = needles_for_key() };
    struct buffer *out = scratch();
    enum scrub_result result = SCRUB_DONE;
    HOLDS(!scrubber_new(response, &scrubber).code);
    for (size_t busy = 0; result == SCRUB_BUSY ? busy++ < BUSY_TURNS_MAX : !result && wire.len > 0;) {
        scrub.budget = BUDGET;
        result = scrubber_pass(scrubber, &scrub,
                               result == SCRUB_BUSY ? SLICE("") : exact(cut(&cutter, &wire)), out);
    }
    if (result == SCRUB_DONE)
        result = scrubber_end(scrubber, &scrub, out);
    scrubber_free(scrubber);
    return (struct scrubbed){ result, scrub.hits.count, buffer_slice(out) };
}

void check_no_key(struct slice text)
{
    struct buffer *from_percent = scratch(), *from_json = scratch();
    percent_decode(text, from_percent);
    json_unescape(text, from_json);
    HOLDS(!contains(text, SLICE(KEY)));
    HOLDS(!contains(buffer_slice(from_percent), SLICE(KEY)));
    HOLDS(!contains(buffer_slice(from_json), SLICE(KEY)));
}

/* RFC 6455, section 5.2, written without keygate's parser. */
struct websocket_reading websocket_read(struct slice wire)
{
    struct websocket_reading reading = { scratch(), scratch(), false };
    for (uint64_t flags, len; wire.len > 0; wire = slice_from(wire, len)) {
        if (!slice_take_number(&wire, 1, &flags) || !slice_take_number(&wire, 1, &len) || len > 127 ||
            (len >= 126 && !slice_take_number(&wire, len == 126 ? 2 : 8, &len)))
            return reading;
        struct buffer *out = flags & 0x08 ? reading.controls : reading.messages;
        buffer_add(out, slice_head(wire, len));
        if (len > wire.len)
            return reading;
        if (flags & 0x80)
            buffer_add_byte(out, '\n');
    }
    reading.is_whole = true;
    return reading;
}
