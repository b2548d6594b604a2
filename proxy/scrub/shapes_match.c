/* Whether what stands at an anchor is a secret. */
#include "shapes_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/keys/identity.h"

#include <zlib.h>

enum {
    NO_BYTE = -1,
    PARTIAL_ESCAPE_MAX = 24,
    WRAP_MAX = 40,
    CHECKSUM_LEN = 6,
    PEM_HEADERS_MAX = 200, /* between the prefix and the first line of base64 */
    PEM_LINE_MIN = 48,
    PEM_GROUP = 4, /* anything shorter between lines, such as the + that joins two strings, is no line */
    PEM_BODY_MAX = 16 * 1024,
};

/* Gives the bytes that a text stands for in one coding. */
struct reader {
    struct slice text;
    size_t at;
    enum shape_coding coding;
    uint32_t bits;
    int bit_count; /* below 0 while those before the first byte are still to be dropped */
    size_t stop;   /* the last byte of the text that was looked at, or the text's length */
};

static int base64_value(char digit)
{
    if (ascii_is_letter(digit))
        return digit >= 'a' ? digit - 'a' + 26 : digit - 'A';
    if (ascii_is_digit(digit))
        return digit - '0' + 52;
    if (digit == '+' || digit == '-')
        return 62;
    return digit == '/' || digit == '_' ? 63 : NO_BYTE;
}

static void skip_wrap(struct reader *reader)
{
    struct slice rest = slice_head(slice_from(reader->text, reader->at), WRAP_MAX);
    if (rest.len > 0 && (rest.ptr[0] == '\r' || rest.ptr[0] == '\n'))
        reader->at += slice_take_while(&rest, gram_skips).len;
}

static int read_byte(struct reader *reader)
{
    if (reader->coding == SHAPE_PLAIN) {
        reader->stop = reader->at;
        return reader->at < reader->text.len ? (unsigned char)reader->text.ptr[reader->at++] : NO_BYTE;
    }
    int width = reader->coding == SHAPE_HEX ? 4 : 6;
    while (reader->bit_count < 8) {
        skip_wrap(reader);
        reader->stop = reader->at;
        if (reader->at == reader->text.len)
            return NO_BYTE;
        char digit = reader->text.ptr[reader->at];
        int value = reader->coding == SHAPE_HEX ? hex_digit_value(digit) : base64_value(digit);
        if (value < 0)
            return NO_BYTE;
        reader->at++;
        reader->bits = reader->bits << width | (uint32_t)value;
        reader->bit_count += width;
    }
    reader->bit_count -= 8;
    return (int)(reader->bits >> reader->bit_count & 0xff);
}

static bool is_in_escape(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "%\\&#;");
}

/* Whether it stopped at the end of the text, or at an escape that the end may have cut short. */
static bool has_run_out(const struct reader *reader)
{
    struct slice rest = slice_from(reader->text, reader->stop);
    if (rest.len == 0)
        return true;
    return rest.len <= PARTIAL_ESCAPE_MAX && ascii_is_one_of(rest.ptr[0], "%\\&") &&
           slice_all(rest, is_in_escape);
}

/* Notes that the body starts with the byte that `reader` gives next. A digit that it shares is left out. */
static void note_start(struct reader reader, struct shape_find *find)
{
    static const unsigned phases[] = { [0] = 0, [4] = 2, [2] = 3 };
    find->start = reader.at;
    find->base64_phase = reader.coding == SHAPE_BASE64 ? phases[reader.bit_count] : 0;
}

static void note_end(const struct reader *reader, struct shape_find *find)
{
    find->end = reader->at - (reader->bit_count > 0);
}

static uint32_t crc_of(struct slice text)
{
    return (uint32_t)crc32(0, (const unsigned char *)text.ptr, (unsigned)text.len);
}

static bool has_checksum(struct slice body)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    if (body.len < CHECKSUM_LEN)
        return false;
    uint32_t sum = crc_of(slice_head(body, body.len - CHECKSUM_LEN));
    for (size_t i = 1; i <= CHECKSUM_LEN; i++, sum /= 62) {
        if (body.ptr[body.len - i] != digits[sum % 62])
            return false;
    }
    return true;
}

/* People write xxxxxxxx, 12345678 or your-token-here where a secret would be. */
static bool looks_random(const struct shape *shape, struct slice body)
{
    enum { DISTINCT_ENOUGH = 7, COUNTING_MAX = 8 };
    bool seen[256] = { false }, has_digit = false, has_lower = false, has_upper = false;
    size_t distinct = 0, counting = 0;
    for (size_t i = 0; i < body.len; i++) {
        char c = body.ptr[i];
        distinct += !seen[(unsigned char)c];
        seen[(unsigned char)c] = true;
        has_digit |= ascii_is_digit(c);
        has_lower |= c != ascii_upper(c);
        has_upper |= c != ascii_lower(c);
        counting = i > 0 && ascii_lower(c) == ascii_lower(body.ptr[i - 1]) + 1 ? counting + 1 : 1;
        if (counting == COUNTING_MAX)
            return false;
    }
    if (shape->alphabet['z'] && shape->alphabet['Z'] && !has_digit && !(has_lower && has_upper))
        return false;
    return distinct >= size_min(DISTINCT_ENOUGH, body.len / 4);
}

static bool holds(struct slice body, const char *text)
{
    return slice_find(body, slice_of(text)) < body.len;
}

static bool is_example(const struct shape *shape, struct slice body)
{
    for (size_t i = 0; i < shape->examples.count; i++) {
        if (holds(body, shape->examples.items[i]))
            return true;
    }
    return slice_has_nocase(body, SLICE("example"));
}

static bool is_secret(const struct shape *shape, struct slice body)
{
    if (shape->checksum == CHECKSUM_CRC32_BASE62 && !has_checksum(body))
        return false;
    if (shape->contains && !holds(body, shape->contains))
        return false;
    return looks_random(shape, body) && !is_example(shape, body);
}

/* `next` may start one or two layers of percent escapes, which a signed URL has. */
static bool is_followed_by(const struct reader *reader, int next, const char *bytes)
{
    char escaped;
    struct slice rest = slice_from(reader->text, reader->stop);
    for (size_t layer = 0; next == '%' && layer < 2; layer++) {
        if (layer > 0 && rest.len >= 2 && ascii_is_hex(rest.ptr[0]) && ascii_is_hex(rest.ptr[1]))
            next = hex_digit_value(rest.ptr[0]) << 4 | hex_digit_value(rest.ptr[1]);
        else if (percent_take(&rest, &escaped))
            next = (unsigned char)escaped;
    }
    return next != NO_BYTE && ascii_is_one_of((char)next, bytes);
}

/* `room` is for the body, and for enough beyond it to see that it is a placeholder. */
static enum shape_match match_token(const struct shape *shape, struct reader *reader, bool is_open,
                                    char *room, struct shape_find *find)
{
    struct slice read = { room, 0 };
    size_t most = shape->longest + MINTED_LEN;
    int next = NO_BYTE;
    note_start(*reader, find);
    while (read.len < most && (next = read_byte(reader)) != NO_BYTE && shape->alphabet[next]) {
        room[read.len++] = (char)next;
        if (read.len <= shape->longest)
            note_end(reader, find);
    }
    if (is_open && read.len < most && has_run_out(reader))
        return SHAPE_UNDECIDED;
    /* In a coding, whatever follows the token may decode to more of its alphabet. */
    bool may_run_on = shape->checksum || reader->coding != SHAPE_PLAIN || shape->longest == SHAPE_BODY_MAX;
    if (read.len < shape->shortest || (read.len > shape->longest && !may_run_on))
        return SHAPE_ABSENT;
    if (shape->not_before && is_followed_by(reader, next, shape->not_before))
        return SHAPE_ABSENT;
    struct slice body = slice_head(read, shape->longest);
    find->fingerprint = crc_of(slice_head(body, shape->shortest));
    return is_secret(shape, body) && !minted_is_in(read) ? SHAPE_FOUND : SHAPE_ABSENT;
}

static bool is_pem_digit(int byte)
{
    return byte != NO_BYTE && (ascii_is_alnum((char)byte) || byte == '+' || byte == '/' || byte == '=');
}

/* Moves to the next digit, over at most `*budget` bytes. The n of \n is no digit. False at two dashes. */
static bool skip_to_pem_digit(struct reader *reader, size_t *budget)
{
    for (int last = NO_BYTE; *budget > 0; --*budget) {
        struct reader before = *reader;
        int byte = read_byte(reader);
        if (byte == NO_BYTE || (byte == '-' && last == '-'))
            return false;
        if (is_pem_digit(byte) && last != '\\') {
            *reader = before;
            return true;
        }
        last = byte;
    }
    return false;
}

/* Gives the length of a row of digits, and keeps its start in `room`. */
static size_t read_pem_line(struct reader *reader, char *room, struct shape_find *find)
{
    for (size_t len = 0;; len++) {
        struct reader before = *reader;
        int byte = read_byte(reader);
        if (len == PEM_BODY_MAX || !is_pem_digit(byte)) {
            before.stop = reader->stop;
            *reader = before;
            return len;
        }
        if (len < SHAPE_BODY_MAX)
            room[len] = (char)byte;
        note_end(reader, find);
    }
}

/* Reads on to the next row of at least `least` digits, and gives its length. 0 if `budget` bytes have none.
 */
static size_t next_pem_line(struct reader *reader, size_t least, size_t budget, char *room,
                            struct shape_find *line)
{
    while (skip_to_pem_digit(reader, &budget)) {
        note_start(*reader, line);
        size_t len = read_pem_line(reader, room, line);
        if (len >= least)
            return len;
        budget -= size_min(budget, len);
    }
    return 0;
}

/* The lines may be quoted or indented, as in source code, and headers may come before them. */
static enum shape_match match_pem(const struct shape *shape, struct reader *reader, bool is_open, char *room,
                                  struct shape_find *find)
{
    size_t len = next_pem_line(reader, PEM_LINE_MIN, PEM_HEADERS_MAX, room, find);
    bool is_key = len > 0 && is_secret(shape, (struct slice){ room, size_min(len, SHAPE_BODY_MAX) });
    struct reader ahead = *reader;
    is_key &= read_byte(&ahead) != '.'; /* documents cut a key short with dots */
    struct shape_find line = *find;
    for (size_t total = 0; is_key && len > 0; total += len) {
        struct slice digits = { room, size_min(len, SHAPE_BODY_MAX) };
        is_key = !is_example(shape, digits) || len < PEM_LINE_MIN;
        find->fingerprint ^= crc_of(digits);
        find->end = line.end;
        bool is_last = len < PEM_LINE_MIN || total >= PEM_BODY_MAX;
        len = is_last ? 0 : next_pem_line(reader, PEM_GROUP, WRAP_MAX, room, &line);
    }
    if (is_open && has_run_out(reader))
        return SHAPE_UNDECIDED;
    return is_key ? SHAPE_FOUND : SHAPE_ABSENT;
}

static bool read_prefix(struct reader *reader, struct slice prefix)
{
    for (size_t i = 0; i < prefix.len; i++) {
        int byte = read_byte(reader);
        if (byte != prefix.ptr[i] && !(byte == '+' && prefix.ptr[i] == ' '))
            return false;
    }
    return true;
}

/* A short prefix turns up inside other words, and in base64, by chance. */
static bool is_inside_word(const struct anchor *anchor, struct slice text, size_t at)
{
    bool is_weak = anchor->prefix.len <= GRAM_BYTES && !anchor->shape->checksum && !anchor->shape->contains;
    return is_weak && anchor->coding == SHAPE_PLAIN && at > 0 && ascii_is_alnum(text.ptr[at - 1]);
}

enum shape_match shape_match(const struct anchor *anchor, struct slice text, size_t at, bool is_open,
                             struct shape_find *find)
{
    const struct shape *shape = anchor->shape;
    struct reader reader = { text, at, anchor->coding, .bit_count = -(int)(8 * anchor->shift % 6) };
    *find = (struct shape_find){ .shape = shape, .end = at, .coding = anchor->coding };
    if (is_inside_word(anchor, text, at) || !read_prefix(&reader, anchor->prefix))
        return SHAPE_ABSENT;
    char room[SHAPE_BODY_MAX + MINTED_LEN];
    enum shape_match match = shape->form == SHAPE_PEM ? match_pem(shape, &reader, is_open, room, find)
                                                      : match_token(shape, &reader, is_open, room, find);
    explicit_bzero(room, sizeof room);
    if (match == SHAPE_ABSENT)
        find->end = reader.at;
    return match;
}
