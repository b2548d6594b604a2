#include "keygate/http/coding.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <malloc.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

/* RFC 9659 holds HTTP to a window of 8 MiB. */
enum { ZSTD_WINDOW_LOG = 23, GZIP_WRAPPER = 16, ZLIB_BYTES = 40 * 1024, ZSTD_BYTES = 192 * 1024 };

struct decoder {
    enum coding coding;
    bool started, ended, settled;
    z_stream zlib;
    BrotliDecoderState *brotli;
    size_t brotli_bytes;
    ZSTD_DStream *zstd;
    size_t zstd_wants, zstd_moved;
};

static enum coding coding_named(struct slice name)
{
    static const struct {
        const char *name;
        enum coding coding;
    } names[] = {
        { "gzip", CODING_GZIP }, { "x-gzip", CODING_GZIP }, { "deflate", CODING_DEFLATE },
        { "br", CODING_BROTLI }, { "zstd", CODING_ZSTD },
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_equal_nocase(name, slice_of(names[i].name)))
            return names[i].coding;
    }
    /* Servers mistake the field for the charset's or for MIME's. Any other name could be a compression. */
    static const char *const plain[] = { "",     "identity", "none", "plain", "text",     "binary",    "7bit",
                                         "8bit", "utf-8",    "utf8", "ascii", "us-ascii", "iso-8859-1" };
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (slice_equal_nocase(name, slice_of(plain[i])))
            return CODING_IDENTITY;
    }
    return CODING_UNREADABLE;
}

static enum coding find_coding(struct fields fields, struct slice name, struct slice ignored)
{
    enum coding found = CODING_IDENTITY;
    for (size_t i = 0; i < fields.count; i++) {
        if (!slice_equal_nocase(fields.items[i].name, name))
            continue;
        for (struct slice list = fields.items[i].value; list.len > 0;) {
            struct slice item = slice_trim(slice_next(&list, ','));
            enum coding coding = coding_named(item);
            if (coding != CODING_IDENTITY && !slice_equal_nocase(item, ignored))
                found = found == CODING_IDENTITY ? coding : CODING_UNREADABLE;
        }
    }
    return found;
}

enum coding coding_of(struct fields fields, struct slice name)
{
    return find_coding(fields, name, SLICE(""));
}

/* Stores like S3 repeat an upload's aws-chunked, though they have taken that framing off. */
enum coding coding_of_response(const struct response *response)
{
    return find_coding(response->fields, SLICE("content-encoding"), SLICE("aws-chunked"));
}

bool coding_is_stacked(struct fields fields)
{
    size_t count = 0;
    for (size_t i = 0; i < fields.count; i++) {
        if (!slice_equal_nocase(fields.items[i].name, SLICE("content-encoding")))
            continue;
        for (struct slice list = fields.items[i].value; list.len > 0;)
            count += coding_named(slice_trim(slice_next(&list, ','))) != CODING_IDENTITY;
    }
    return count > 1;
}

bool coding_limit_offer(struct slice offer, struct buffer *out)
{
    size_t start = out->len;
    bool changed = false;
    while (offer.len > 0) {
        struct slice item = slice_trim(slice_next(&offer, ',')), weight = item;
        if (coding_named(slice_trim(slice_next(&weight, ';'))) == CODING_UNREADABLE) {
            changed = true;
        } else if (item.len > 0) {
            buffer_add(out, out->len > start ? SLICE(",") : SLICE(""));
            buffer_add(out, item);
        }
    }
    if (out->len == start)
        buffer_add(out, SLICE("identity"));
    return changed;
}

static void *allocate_for_brotli(void *decoder, size_t size)
{
    void *memory = malloc(size);
    ((struct decoder *)decoder)->brotli_bytes += malloc_usable_size(memory);
    return memory;
}

static void free_for_brotli(void *decoder, void *memory)
{
    ((struct decoder *)decoder)->brotli_bytes -= malloc_usable_size(memory);
    free(memory);
}

struct decoder *decoder_new(enum coding coding)
{
    struct decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return NULL;
    decoder->coding = coding;
    decoder->settled = true;
    bool ok = true;
    if (coding == CODING_BROTLI)
        ok = (decoder->brotli = BrotliDecoderCreateInstance(allocate_for_brotli, free_for_brotli, decoder)) !=
             NULL;
    if (coding == CODING_ZSTD)
        ok = (decoder->zstd = ZSTD_createDStream()) &&
             !ZSTD_isError(ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG));
    if (ok)
        return decoder;
    decoder_free(decoder);
    return NULL;
}

size_t decoder_memory(const struct decoder *decoder)
{
    if (!decoder)
        return 0;
    /* zstd asks for its whole window at once, but touches only as much as passes through. */
    size_t zstd_bytes = size_min(ZSTD_sizeof_DStream(decoder->zstd), ZSTD_BYTES + decoder->zstd_moved);
    return sizeof *decoder + (decoder->started ? ZLIB_BYTES : 0) + decoder->brotli_bytes + zstd_bytes;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->started)
        inflateEnd(&decoder->zlib);
    if (decoder->brotli)
        BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDStream(decoder->zstd);
    free(decoder);
}

/* Some servers send "deflate" without zlib's wrapper, whose first byte no encoder starts a bare stream with.
 */
static int window_bits(enum coding coding, unsigned char first)
{
    if (coding == CODING_GZIP)
        return MAX_WBITS + GZIP_WRAPPER;
    return (first & 0x8f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

static bool step_zlib(struct decoder *decoder, struct slice *input, char *out, size_t *room)
{
    z_stream *zlib = &decoder->zlib;
    if (input->len == 0 && (!decoder->started || decoder->ended))
        return true;
    if (!decoder->started &&
        inflateInit2(zlib, window_bits(decoder->coding, (unsigned char)input->ptr[0])) != Z_OK)
        return false;
    decoder->started = true;
    if (decoder->ended && (decoder->coding != CODING_GZIP || inflateReset(zlib) != Z_OK))
        return false; /* only gzip may have several members */

    zlib->next_in = (const Bytef *)input->ptr;
    zlib->avail_in = (uInt)input->len;
    zlib->next_out = (Bytef *)out;
    zlib->avail_out = (uInt)*room;
    int result = inflate(zlib, Z_NO_FLUSH);
    *input = slice_from(*input, input->len - zlib->avail_in);
    *room = zlib->avail_out;
    decoder->ended = result == Z_STREAM_END;
    return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
}

static bool step_brotli(struct decoder *decoder, struct slice *input, char *out, size_t *room)
{
    if (decoder->ended)
        return input->len == 0;
    const uint8_t *next_in = (const uint8_t *)input->ptr;
    uint8_t *next_out = (uint8_t *)out;
    size_t left = input->len;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder->brotli, &left, &next_in, room, &next_out, NULL);
    *input = slice_from(*input, input->len - left);
    decoder->ended = result == BROTLI_DECODER_RESULT_SUCCESS;
    return result != BROTLI_DECODER_RESULT_ERROR;
}

/* Given only what it asks for, zstd never holds a part of one block after giving out another. */
static bool step_zstd(struct decoder *decoder, struct slice *input, char *out, size_t *room)
{
    ZSTD_inBuffer from = { input->ptr, size_min(input->len, decoder->zstd_wants ? decoder->zstd_wants : 1),
                           0 };
    ZSTD_outBuffer to = { out, *room, 0 };
    decoder->zstd_wants = ZSTD_decompressStream(decoder->zstd, &to, &from);
    *input = slice_from(*input, from.pos);
    *room -= to.pos;
    decoder->zstd_moved += from.pos + to.pos;
    decoder->settled = to.pos > 0 || decoder->zstd_wants == 0 || (decoder->settled && from.pos == 0);
    decoder->ended = decoder->zstd_wants == 0;
    return !ZSTD_isError(decoder->zstd_wants);
}

bool decoder_step(struct decoder *decoder, struct slice *input, char *out, size_t size, size_t *produced)
{
    size_t room = size;
    bool ok = decoder->zstd     ? step_zstd(decoder, input, out, &room)
              : decoder->brotli ? step_brotli(decoder, input, out, &room)
                                : step_zlib(decoder, input, out, &room);
    *produced = size - room;
    return ok;
}

bool decoder_has_ended(const struct decoder *decoder)
{
    return decoder->ended;
}

bool decoder_is_settled(const struct decoder *decoder)
{
    return decoder->settled;
}

bool coding_decode(enum coding coding, struct slice input, size_t most, struct buffer *out)
{
    enum { STEP = 64 * 1024 };
    if (coding == CODING_IDENTITY || input.len == 0) {
        buffer_add(out, slice_head(input, most));
        return input.len <= most && !out->failed;
    }
    struct decoder *decoder = coding == CODING_UNREADABLE ? NULL : decoder_new(coding);
    bool is_whole = false;
    for (bool moved = decoder != NULL; moved && !is_whole;) {
        char *room = buffer_reserve(out, STEP);
        size_t before = input.len, produced = 0;
        moved = room && decoder_step(decoder, &input, room, STEP, &produced) && produced <= most;
        buffer_commit(out, size_min(produced, most));
        most -= size_min(produced, most);
        is_whole = moved && input.len == 0 && decoder_has_ended(decoder);
        moved &= produced > 0 || input.len < before;
    }
    decoder_free(decoder);
    return is_whole;
}
