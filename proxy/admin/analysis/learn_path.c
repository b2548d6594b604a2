/* From one path to a pattern for it and its like. */
#include "keygate/admin/learn.h"

#include "keygate/base/encoding.h"

enum { SEGMENT_MAX = 64, HEX_ID_MIN = 7, ID_MIN = 8, MIXED_ID_MIN = 14 };

static bool is_hex_or_dash(char c)
{
    return ascii_is_hex(c) || c == '-';
}

static bool is_number_character(char c)
{
    return ascii_is_digit(c) || c == '.';
}

/* 4711, 1700000000.000100, a UUID or a hash, C024BE91L, cus_NffrFeUfNV2Hib; but not v1, oauth2 or
 * getUserById. */
static bool is_id(struct slice text)
{
    size_t run = 0, digits = 0, capitals = 0, all_digits = 0;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (!ascii_is_alnum(c)) {
            run = digits = capitals = 0;
            continue;
        }
        digits += ascii_is_digit(c);
        all_digits += ascii_is_digit(c);
        capitals += c != ascii_lower(c);
        if (++run >= ID_MIN && (digits >= 3 || (run >= MIXED_ID_MIN && digits + capitals >= run * 2 / 5)))
            return true;
    }
    return all_digits > 0 && (slice_all(text, is_number_character) ||
                              (text.len >= HEX_ID_MIN && slice_all(text, is_hex_or_dash)));
}

static bool is_plain(struct slice text)
{
    while (text.len > 0) {
        char c = text.ptr[0];
        bool is_escaped = percent_take(&text, &c);
        if (is_escaped ? ascii_is_one_of(c, "*;") || (unsigned char)c < ' '
                       : !percent_is_unreserved(c) && !ascii_is_one_of(c, "@:+=$!&'()"))
            return false;
        text = slice_from(text, !is_escaped);
    }
    return true;
}

static void write_piece(struct slice piece, struct buffer *out)
{
    const char *dot = piece.len > 0 ? memrchr(piece.ptr, '.', piece.len) : NULL;
    struct slice extension = slice_from(piece, dot ? (size_t)(dot - piece.ptr) : piece.len);
    if (!slice_all(slice_from(extension, 1), ascii_is_letter))
        extension = SLICE("");
    if (piece.len > SEGMENT_MAX || !is_plain(piece))
        buffer_add_byte(out, '*');
    else if (is_id(slice_head(piece, piece.len - extension.len)))
        buffer_printf(out, "*%.*s", SLICE_ARG(extension));
    else
        buffer_add(out, piece);
}

/* Up to the first `plain`, or its escape. `*separator` is that as written, or empty at the end. */
static struct slice take_until(struct slice *rest, char plain, struct slice *separator)
{
    struct slice start = *rest;
    while (rest->len > 0) {
        char c = rest->ptr[0];
        *separator = *rest;
        if (!percent_take(rest, &c))
            *rest = slice_from(*rest, 1);
        if (c == plain) {
            start.len -= separator->len;
            separator->len -= rest->len;
            return start;
        }
    }
    *separator = SLICE("");
    return start;
}

/* Slashes and semicolons stay as written, so that the pattern changes with the path in each reading. */
void learn_path_pattern(struct slice path, struct buffer *out)
{
    while (path.len > 0) {
        struct slice slash, semicolon, segment = take_until(&path, '/', &slash);
        write_piece(take_until(&segment, ';', &semicolon), out);
        if (semicolon.len > 0)
            buffer_printf(out, "%.*s*", SLICE_ARG(semicolon));
        if (slice_has(segment, ';') && semicolon.len > 1)
            buffer_add_text(out, ";*");
        buffer_add(out, slash);
    }
}
