/* A member is a header, which zlib reads, then blocks of deflate, and a trailer. */
#include "gzip.h"

#include "deflate.h"

#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>

enum {
    GZIP_WRAPPER = 16,
    ZLIB_BYTES = 8 * 1024,   /* it needs no window for a header */
    ZLIB_BEFORE_BLOCK = 128, /* in `data_type` */
};

struct gzip {
    enum gzip_part { GZIP_HEADER, GZIP_BLOCKS, GZIP_CRC, GZIP_LENGTH, GZIP_ENDED, GZIP_MALFORMED } part;
    z_stream header;
    struct bit_reader reader;
    uint32_t crc, length; /* of what the member has given out */
    size_t given;         /* of the window */
    struct deflate deflate;
};

struct gzip *gzip_new(void)
{
    struct gzip *gzip = malloc(sizeof *gzip);
    if (!gzip)
        return NULL;
    memset(gzip, 0, offsetof(struct gzip, deflate));
    if (inflateInit2(&gzip->header, MAX_WBITS + GZIP_WRAPPER) == Z_OK)
        return gzip;
    free(gzip);
    return NULL;
}

size_t gzip_memory(const struct gzip *gzip)
{
    return gzip ? sizeof *gzip + ZLIB_BYTES : 0;
}

void gzip_free(struct gzip *gzip)
{
    if (gzip)
        inflateEnd(&gzip->header);
    free(gzip);
}

/* Each of the read_*() gives the next part, or its own if it must wait for input or for room. */

static enum gzip_part read_header(struct gzip *gzip)
{
    z_stream *zlib = &gzip->header;
    struct slice offered = slice_head(gzip->reader.rest, UINT32_MAX);
    if (offered.len == 0)
        return GZIP_HEADER;
    zlib->next_in = (const Bytef *)offered.ptr;
    zlib->avail_in = (uInt)offered.len;
    zlib->next_out = (Bytef *)gzip->deflate.window; /* it must point somewhere, though there is no room */
    int result = inflate(zlib, Z_BLOCK);
    gzip->reader.rest = slice_from(gzip->reader.rest, offered.len - zlib->avail_in);
    if (result != Z_OK)
        return GZIP_MALFORMED;
    if (!(zlib->data_type & ZLIB_BEFORE_BLOCK))
        return GZIP_HEADER;
    deflate_start(&gzip->deflate);
    gzip->given = gzip->crc = gzip->length = 0;
    return GZIP_BLOCKS;
}

static enum gzip_part read_blocks(struct gzip *gzip, char **out, size_t *room)
{
    struct deflate *deflate = &gzip->deflate;
    for (size_t count = 1; count > 0 && *room > 0; *room -= count) {
        if (gzip->given == deflate->len && deflate->len >= WINDOW_BYTES) {
            deflate_slide(deflate);
            gzip->given = deflate->len;
        }
        deflate_read(deflate, &gzip->reader, size_min(gzip->given + *room, WINDOW_BYTES));
        count = size_min(deflate->len - gzip->given, *room);
        memcpy(*out, deflate->window + gzip->given, count);
        gzip->crc = gzip_crc(gzip->crc, (struct slice){ *out, count });
        gzip->length += (uint32_t)count;
        gzip->given += count;
        *out += count;
    }
    if (deflate->part == DEFLATE_MALFORMED)
        return GZIP_MALFORMED;
    if (deflate->part != DEFLATE_ENDED || gzip->given < deflate->len)
        return GZIP_BLOCKS;
    bits_take(&gzip->reader, gzip->reader.count % 8);
    return GZIP_CRC;
}

/* The trailer is longer than the reader's word, so none of the next member is left in that. */
static enum gzip_part read_check(struct gzip *gzip, uint32_t expected, enum gzip_part next)
{
    if (!bits_are_ready(&gzip->reader, 32))
        return gzip->part;
    return bits_take(&gzip->reader, 32) == expected ? next : GZIP_MALFORMED;
}

bool gzip_step(struct gzip *gzip, struct slice *input, char *out, size_t *room)
{
    gzip->reader.rest = *input;
    if (gzip->part == GZIP_ENDED && input->len > 0)
        gzip->part = inflateReset(&gzip->header) == Z_OK ? GZIP_HEADER : GZIP_MALFORMED;
    if (gzip->part == GZIP_HEADER)
        gzip->part = read_header(gzip);
    if (gzip->part == GZIP_BLOCKS)
        gzip->part = read_blocks(gzip, &out, room);
    if (gzip->part == GZIP_CRC)
        gzip->part = read_check(gzip, gzip->crc, GZIP_LENGTH);
    if (gzip->part == GZIP_LENGTH)
        gzip->part = read_check(gzip, gzip->length, GZIP_ENDED);
    *input = gzip->reader.rest;
    return gzip->part != GZIP_MALFORMED;
}

bool gzip_has_ended(const struct gzip *gzip)
{
    return gzip->part == GZIP_ENDED;
}
