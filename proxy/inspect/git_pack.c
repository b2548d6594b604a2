#include "keygate/inspect/git_pack.h"

#include "keygate/base/encoding.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum { LENGTH_DIGITS = 4, HEADER_REST = 8, SHA1_BYTES = 20, SHA256_BYTES = 32, INFLATER_BYTES = 40 * 1024 };
enum { OFFSET_DELTA = 6, REF_DELTA = 7, CONTINUES = 0x80 };

enum part { LINE_LENGTH, LINE, PACK_HEADER, OBJECT_TYPE, OBJECT_SIZE, BASE_OFFSET, BASE_ID, CONTENT, OVER };

struct delta {
    unsigned sizes;     /* of the two that it starts with, how many are still to end */
    unsigned arguments; /* bytes that are left of a copy */
    unsigned inserted;  /* bytes that are left of an insertion */
};

struct git_pack {
    enum part part;
    char digits[LENGTH_DIGITS];
    uint64_t left; /* bytes of this part */
    size_t column; /* in a line, while that has been all hex */
    size_t id_bytes;
    bool has_commands_ended;

    uint32_t objects; /* that are left */
    unsigned type;
    struct delta delta;
    z_stream inflater;
    bool has_more, has_failed;
};

struct git_pack *git_pack_new(void)
{
    struct git_pack *pack = malloc(sizeof *pack);
    if (!pack)
        return NULL;
    *pack = (struct git_pack){ .left = LENGTH_DIGITS, .id_bytes = SHA1_BYTES };
    if (inflateInit(&pack->inflater) == Z_OK)
        return pack;
    free(pack);
    return NULL;
}

static void expect(struct git_pack *pack, enum part part, uint64_t bytes)
{
    pack->part = part;
    pack->left = bytes;
}

static void begin_line(struct git_pack *pack)
{
    struct slice digits = { pack->digits, LENGTH_DIGITS };
    uint64_t len;
    pack->column = 0;
    if (slice_equal(digits, SLICE("PACK"))) {
        expect(pack, PACK_HEADER, HEADER_REST);
    } else if (!hex_to_number(digits, &len)) {
        pack->part = OVER;
    } else if (len > LENGTH_DIGITS) {
        expect(pack, LINE, len - LENGTH_DIGITS);
    } else {
        pack->has_commands_ended = true;
        expect(pack, LINE_LENGTH, LENGTH_DIGITS);
    }
}

/* A command starts with an object's id, which shows how long ids are. */
static void read_line_byte(struct git_pack *pack, char byte)
{
    if (byte == ' ' && pack->column == (size_t)2 * SHA256_BYTES && !pack->has_commands_ended)
        pack->id_bytes = SHA256_BYTES;
    pack->column = ascii_is_hex(byte) && pack->column != SIZE_MAX ? pack->column + 1 : SIZE_MAX;
    if (--pack->left == 0)
        expect(pack, LINE_LENGTH, LENGTH_DIGITS);
}

static void begin_object(struct git_pack *pack)
{
    pack->part = pack->objects-- > 0 && inflateReset(&pack->inflater) == Z_OK ? OBJECT_TYPE : OVER;
    pack->delta = (struct delta){ .sizes = 2 };
}

static void read_size_byte(struct git_pack *pack, unsigned char byte)
{
    if (byte & CONTINUES)
        pack->part = OBJECT_SIZE;
    else if (pack->type == REF_DELTA)
        expect(pack, BASE_ID, pack->id_bytes);
    else
        pack->part = pack->type == OFFSET_DELTA ? BASE_OFFSET : CONTENT;
}

static void read_framing_byte(struct git_pack *pack, unsigned char byte)
{
    switch (pack->part) {
    case LINE_LENGTH:
        pack->digits[LENGTH_DIGITS - pack->left] = (char)byte;
        if (--pack->left == 0)
            begin_line(pack);
        break;
    case LINE:
        read_line_byte(pack, (char)byte);
        break;
    case PACK_HEADER: /* the version, which the count of objects then pushes out */
        pack->objects = pack->objects << 8 | byte;
        if (--pack->left == 0)
            begin_object(pack);
        break;
    case OBJECT_TYPE:
        pack->type = byte >> 4 & 7;
        read_size_byte(pack, byte);
        break;
    case OBJECT_SIZE:
        read_size_byte(pack, byte);
        break;
    case BASE_OFFSET:
        pack->part = byte & CONTINUES ? BASE_OFFSET : CONTENT;
        break;
    case BASE_ID:
        pack->part = --pack->left > 0 ? BASE_ID : CONTENT;
        break;
    default:
        break;
    }
}

/* Turns the next bytes of a delta into its text, in place, and gives the length of that. */
static size_t keep_insertions(struct delta *delta, char *bytes, size_t len)
{
    size_t kept = 0;
    for (size_t i = 0; i < len; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (delta->inserted > 0) {
            delta->inserted--;
            bytes[kept++] = (char)byte;
        } else if (delta->sizes > 0) {
            delta->sizes -= !(byte & CONTINUES);
        } else if (delta->arguments > 0) {
            delta->arguments--;
        } else if (byte & CONTINUES) {
            delta->arguments = (unsigned)__builtin_popcount(byte) - 1;
            bytes[kept++] = '\0';
        } else {
            delta->inserted = byte;
        }
    }
    return kept;
}

/* Inflates up to `*room` bytes, and takes them from it. `out` has one more, for the NUL. */
static size_t read_content(struct git_pack *pack, struct slice *input, char *out, size_t *room)
{
    z_stream *inflater = &pack->inflater;
    uInt offered = (uInt)size_min(input->len, UINT32_MAX), most = (uInt)size_min(*room, UINT32_MAX);
    inflater->next_in = (const Bytef *)input->ptr;
    inflater->avail_in = offered;
    inflater->next_out = (Bytef *)out;
    inflater->avail_out = most;
    int result = inflate(inflater, Z_SYNC_FLUSH);
    *input = slice_from(*input, offered - inflater->avail_in);
    size_t len = most - inflater->avail_out;
    *room -= len;
    if (pack->type == OFFSET_DELTA || pack->type == REF_DELTA)
        len = keep_insertions(&pack->delta, out, len);
    bool goes_on = result == Z_OK || result == Z_BUF_ERROR;
    pack->has_more = goes_on && inflater->avail_out == 0;
    if (goes_on)
        return len;
    pack->has_failed = result == Z_MEM_ERROR;
    if (result == Z_STREAM_END)
        begin_object(pack);
    else
        pack->part = OVER;
    out[len] = '\0';
    *room -= size_min(*room, 1);
    return len + 1;
}

size_t git_pack_step(struct git_pack *pack, struct slice *input, char *out, size_t size)
{
    size_t len = 0;
    for (size_t room = size - 1; room > 0 && (input->len > 0 || pack->has_more);) {
        if (pack->part == CONTENT) {
            len += read_content(pack, input, out + len, &room);
        } else {
            read_framing_byte(pack, (unsigned char)input->ptr[0]);
            *input = slice_from(*input, pack->part == OVER ? input->len : 1);
        }
    }
    return len;
}

bool git_pack_has_more(const struct git_pack *pack)
{
    return pack->has_more;
}

bool git_pack_has_failed(const struct git_pack *pack)
{
    return pack->has_failed;
}

size_t git_pack_memory(const struct git_pack *pack)
{
    return pack ? sizeof *pack + INFLATER_BYTES : 0;
}

void git_pack_free(struct git_pack *pack)
{
    if (pack)
        inflateEnd(&pack->inflater);
    free(pack);
}
