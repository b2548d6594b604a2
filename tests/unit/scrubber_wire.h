/*
 * The compression of an origin and a client, straight from the libraries, in random pieces. The fuzzers use
 * it too, so whoever includes it fetchers the assertions.
 */
#pragma once

#include "dice.h"

#include "keygate/http/coding.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

enum { PIECE = 16 * 1024 };

/* Cuts a piece of 1 to `most` bytes off the front. */
static inline struct slice take_some(struct dice *dice, struct slice *rest, size_t most)
{
    struct slice piece = slice_head(*rest, 1 + roll(dice, most));
    *rest = slice_from(*rest, piece.len);
    return piece;
}

/* A limit for take_some() that cuts `len` bytes into crumbs, into a few pieces, or hardly at all. */
static inline size_t some_stride(struct dice *dice, size_t len)
{
    const size_t strides[] = { 1 + len / 1000, 8 + len / 200, 60 + len / 20, 1 + len, 1 + 100 * len };
    return strides[roll(dice, COUNT_OF(strides))];
}

struct packing {
    const char *name;
    enum coding coding;
    int window_bits; /* zlib's */
};

static const struct packing PACKINGS[] = {
    { "identity", CODING_IDENTITY, 0 }, { "gzip", CODING_GZIP, 31 }, { "deflate", CODING_DEFLATE, 15 },
    { "deflate", CODING_DEFLATE, -15 }, { "br", CODING_BROTLI, 0 },  { "zstd", CODING_ZSTD, 0 },
};

static inline void pack_zlib(struct dice *dice, int window_bits, struct slice text, struct buffer *out)
{
    static const int flushes[] = { Z_NO_FLUSH, Z_PARTIAL_FLUSH, Z_SYNC_FLUSH, Z_FULL_FLUSH, Z_BLOCK };
    z_stream zlib = { 0 };
    assert_int_equal(deflateInit2(&zlib, (int)roll(dice, 10), Z_DEFLATED, window_bits, 8, 0), Z_OK);
    size_t stride = some_stride(dice, text.len);
    do {
        struct slice piece = take_some(dice, &text, stride);
        int flush = text.len > 0 ? flushes[roll(dice, COUNT_OF(flushes))] : Z_FINISH;
        zlib.next_in = (const Bytef *)piece.ptr;
        zlib.avail_in = (uInt)piece.len;
        do {
            zlib.next_out = (Bytef *)buffer_reserve(out, PIECE);
            zlib.avail_out = PIECE;
            assert_int_not_equal(deflate(&zlib, flush), Z_STREAM_ERROR);
            buffer_commit(out, PIECE - zlib.avail_out);
        } while (zlib.avail_out == 0);
    } while (text.len > 0);
    deflateEnd(&zlib);
}

static inline void pack_brotli(struct dice *dice, struct slice text, struct buffer *out)
{
    BrotliEncoderState *brotli = BrotliEncoderCreateInstance(NULL, NULL, NULL);
    BrotliEncoderSetParameter(brotli, BROTLI_PARAM_QUALITY, (uint32_t)roll(dice, 6));
    BrotliEncoderSetParameter(brotli, BROTLI_PARAM_LGWIN, 10 + (uint32_t)roll(dice, 9));
    size_t stride = 8 * some_stride(dice, text.len);
    do {
        struct slice piece = take_some(dice, &text, stride);
        BrotliEncoderOperation operation = text.len == 0   ? BROTLI_OPERATION_FINISH
                                           : roll(dice, 2) ? BROTLI_OPERATION_FLUSH
                                                           : BROTLI_OPERATION_PROCESS;
        const uint8_t *from = (const uint8_t *)piece.ptr;
        do {
            uint8_t *to = (uint8_t *)buffer_reserve(out, PIECE);
            size_t room = PIECE;
            assert_true(BrotliEncoderCompressStream(brotli, operation, &piece.len, &from, &room, &to, NULL));
            buffer_commit(out, PIECE - room);
        } while (piece.len > 0 || BrotliEncoderHasMoreOutput(brotli));
    } while (text.len > 0);
    BrotliEncoderDestroyInstance(brotli);
}

/* May end a frame in mid-text and start another. */
static inline void pack_zstd(struct dice *dice, struct slice text, struct buffer *out)
{
    static const ZSTD_EndDirective ends[] = { ZSTD_e_continue, ZSTD_e_flush, ZSTD_e_flush, ZSTD_e_end };
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, 10 + (int)roll(dice, 9));
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, (int)roll(dice, 2));
    size_t stride = 4 * some_stride(dice, text.len);
    do {
        struct slice piece = take_some(dice, &text, stride);
        ZSTD_EndDirective end = text.len > 0 ? ends[roll(dice, COUNT_OF(ends))] : ZSTD_e_end;
        ZSTD_inBuffer from = { piece.ptr, piece.len, 0 };
        size_t unwritten;
        do {
            ZSTD_outBuffer to = { buffer_reserve(out, PIECE), PIECE, 0 };
            unwritten = ZSTD_compressStream2(zstd, &to, &from, end);
            assert_false(ZSTD_isError(unwritten));
            buffer_commit(out, to.pos);
        } while (from.pos < from.size || (end != ZSTD_e_continue && unwritten > 0));
    } while (text.len > 0);
    ZSTD_freeCCtx(zstd);
}

/* At a random level, with flushes at random points. */
static inline void pack(struct dice *dice, const struct packing *packing, struct slice text,
                        struct buffer *out)
{
    if (packing->coding == CODING_IDENTITY)
        buffer_add(out, text);
    else if (packing->coding == CODING_BROTLI)
        pack_brotli(dice, text, out);
    else if (packing->coding == CODING_ZSTD)
        pack_zstd(dice, text, out);
    else
        pack_zlib(dice, packing->window_bits, text, out);
}

static inline void unpack_zlib(int window_bits, struct slice bytes, struct buffer *out)
{
    z_stream zlib = { .next_in = (const Bytef *)bytes.ptr, .avail_in = (uInt)bytes.len };
    assert_int_equal(inflateInit2(&zlib, window_bits), Z_OK);
    do {
        zlib.next_out = (Bytef *)buffer_reserve(out, PIECE);
        zlib.avail_out = PIECE;
        assert_int_not_equal(inflate(&zlib, Z_SYNC_FLUSH), Z_DATA_ERROR);
        buffer_commit(out, PIECE - zlib.avail_out);
    } while (zlib.avail_out == 0);
    inflateEnd(&zlib);
}

static inline void unpack_brotli(struct slice bytes, struct buffer *out)
{
    BrotliDecoderState *brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    const uint8_t *from = (const uint8_t *)bytes.ptr;
    for (size_t room = 0; room == 0;) {
        uint8_t *to = (uint8_t *)buffer_reserve(out, PIECE);
        room = PIECE;
        assert_int_not_equal(BrotliDecoderDecompressStream(brotli, &bytes.len, &from, &room, &to, NULL),
                             BROTLI_DECODER_RESULT_ERROR);
        buffer_commit(out, PIECE - room);
    }
    BrotliDecoderDestroyInstance(brotli);
}

static inline void unpack_zstd(struct slice bytes, struct buffer *out)
{
    ZSTD_DStream *zstd = ZSTD_createDStream();
    ZSTD_inBuffer from = { bytes.ptr, bytes.len, 0 };
    for (bool more = true; more;) {
        ZSTD_outBuffer to = { buffer_reserve(out, PIECE), PIECE, 0 };
        assert_false(ZSTD_isError(ZSTD_decompressStream(zstd, &to, &from)));
        buffer_commit(out, to.pos);
        more = from.pos < from.size || to.pos > 0;
    }
    ZSTD_freeDStream(zstd);
}

/* Everything that a client can get out of `bytes`, which may stop anywhere. */
static inline void unpack(const struct packing *packing, struct slice bytes, struct buffer *out)
{
    if (packing->coding == CODING_IDENTITY)
        buffer_add(out, bytes);
    else if (packing->coding == CODING_BROTLI)
        unpack_brotli(bytes, out);
    else if (packing->coding == CODING_ZSTD)
        unpack_zstd(bytes, out);
    else
        unpack_zlib(packing->window_bits, bytes, out);
}
