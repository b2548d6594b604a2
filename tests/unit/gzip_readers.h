/* Compares keygate's reader of gzip with zlib's, on any bytes. For unit tests and fuzzers. */
#pragma once

#include "dice.h"

#include "keygate/http/coding.h"

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_COMPARED_MAX = 256 * 1024 };

/* What a reader made of the first member. */
struct gzip_reading {
    enum { READ_UNFINISHED, READ_WHOLE, READ_MALFORMED, READ_TOO_LONG } outcome;
    size_t taken, len;
    char text[GZIP_COMPARED_MAX];
};

static inline void read_with_zlib(struct slice wire, struct gzip_reading *reading)
{
    z_stream zlib = { .next_in = (const Bytef *)wire.ptr,
                      .avail_in = (uInt)wire.len,
                      .next_out = (Bytef *)reading->text,
                      .avail_out = GZIP_COMPARED_MAX };
    if (inflateInit2(&zlib, MAX_WBITS + 16) != Z_OK)
        abort();
    int result = inflate(&zlib, Z_NO_FLUSH);
    reading->outcome = result == Z_STREAM_END ? READ_WHOLE : READ_UNFINISHED;
    if (result == Z_DATA_ERROR)
        reading->outcome = READ_MALFORMED;
    if (zlib.avail_out == 0)
        reading->outcome = READ_TOO_LONG;
    reading->taken = zlib.total_in;
    reading->len = zlib.total_out;
    inflateEnd(&zlib);
}

/* In pieces, and with room, of random sizes. */
static inline void read_with_keygate(struct slice wire, struct dice *dice, struct gzip_reading *reading)
{
    static const size_t sizes[] = { 1, 9, 40, 300, 5000, 100000 };
    size_t most_in = PICK(dice, sizes), most_out = PICK(dice, sizes);
    struct decoder *decoder = decoder_new(CODING_GZIP);
    if (!decoder)
        abort();
    reading->outcome = READ_UNFINISHED;
    reading->taken = reading->len = 0;
    for (bool is_full = false;
         reading->outcome == READ_UNFINISHED && (reading->taken < wire.len || is_full);) {
        struct slice piece = slice_head(slice_from(wire, reading->taken), 1 + roll(dice, most_in)),
                     rest = piece;
        size_t room = size_min(1 + roll(dice, most_out), GZIP_COMPARED_MAX - reading->len), produced = 0;
        if (!decoder_step(decoder, &rest, reading->text + reading->len, room, &produced))
            reading->outcome = READ_MALFORMED;
        else if (decoder_has_ended(decoder))
            reading->outcome = READ_WHOLE;
        reading->taken += piece.len - rest.len;
        reading->len += produced;
        is_full = produced == room;
        if (reading->len == GZIP_COMPARED_MAX)
            reading->outcome = READ_TOO_LONG;
    }
    decoder_free(decoder);
}

/* Whether both give the same bytes, and end in the same way. */
static inline bool gzip_readers_agree(struct slice wire, struct dice *dice)
{
    static struct gzip_reading ours, zlibs;
    read_with_zlib(wire, &zlibs);
    read_with_keygate(wire, dice, &ours);
    if (ours.len != zlibs.len || memcmp(ours.text, zlibs.text, ours.len) != 0)
        return false;
    /* A block with no code for its lengths is refused at once. zlib reads on, for up to 316 bits. */
    if (ours.outcome == READ_MALFORMED && zlibs.outcome == READ_UNFINISHED)
        return wire.len - ours.taken <= 40;
    return ours.outcome == zlibs.outcome && (ours.outcome != READ_WHOLE || ours.taken == zlibs.taken);
}
