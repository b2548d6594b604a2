/* Undoing the escapes, wraps and hex that a key may be spelled with. None makes text longer. */
#include "needles_internal.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/html_entity.h"
#include "keygate/inspect/json.h"

unsigned escapes_started_in(struct slice text)
{
    unsigned escapes = 0;
    if (slice_has(text, '%'))
        escapes |= ESCAPE_PERCENT;
    if (slice_has(text, '\\'))
        escapes |= ESCAPE_BACKSLASH;
    if (slice_has(text, '&'))
        escapes |= ESCAPE_ENTITY;
    return escapes;
}

/* JSON's escapes, the \x2b of scripts, and the \_ of Markdown and regular expressions. As take_escape(). */
static size_t take_backslash_escape(struct slice *rest, char out[4])
{
    struct slice after = *rest, digits;
    uint32_t c;
    uint64_t byte;
    if (rest->len >= 2 && (rest->ptr[1] == 'n' || rest->ptr[1] == 't')) { /* most of all that come */
        out[0] = rest->ptr[1] == 'n' ? '\n' : '\t';
        *rest = slice_from(*rest, 2);
        return 1;
    }
    if (json_take_character(&after, &c)) {
        *rest = after;
        return utf8_spell(c, out);
    }
    after = slice_from(*rest, 1);
    if (slice_skip(&after, SLICE("x"))) {
        if (!slice_take(&after, 2, &digits) || !hex_to_number(digits, &byte))
            return 0;
        out[0] = (char)byte;
    } else if (after.len > 0 && ascii_is_one_of(after.ptr[0], "-_.+='!#$*~|")) {
        out[0] = after.ptr[0];
        after = slice_from(after, 1);
    } else {
        return 0;
    }
    *rest = after;
    return 1;
}

size_t take_escape(struct slice *rest, unsigned escapes, char out[4])
{
    if (rest->ptr[0] == '%' && (escapes & ESCAPE_PERCENT))
        return percent_take(rest, out);
    if (rest->ptr[0] == '\\' && (escapes & ESCAPE_BACKSLASH))
        return take_backslash_escape(rest, out);
    if (rest->ptr[0] == '&' && (escapes & ESCAPE_ENTITY))
        return html_take_entity(rest, out);
    return 0;
}

static bool is_line_end(char c)
{
    return c == '\r' || c == '\n';
}

static bool is_in_wrap(char c)
{
    return is_line_end(c) || c == ' ' || c == '\t';
}

/* Takes one byte, escape or wrap, and returns how many bytes it stands for. */
static size_t take_decoded(struct slice *rest, unsigned escapes, char out[4])
{
    if (is_line_end(rest->ptr[0])) {
        slice_take_while(rest, is_in_wrap);
        return 0;
    }
    size_t count = take_escape(rest, escapes, out);
    if (count > 0)
        return is_line_end(out[0]) ? 0 : count; /* base64 is often wrapped first, and then escaped */
    out[0] = rest->ptr[0];
    *rest = slice_from(*rest, 1);
    return 1;
}

/* Of the bytes from `start` to `end` of a text. `known` are its own extents, or NULL if it is the run. */
static struct extent extent_of(const struct extent *known, size_t start, size_t end)
{
    return known ? (struct extent){ known[start].start, known[end - 1].end }
                 : (struct extent){ (uint32_t)start, (uint32_t)end };
}

/* `text` and `known` may be in the memory of `out`. */
static void decode(const struct needles *needles, struct slice text, const struct extent *known,
                   unsigned escapes, struct decoded *out)
{
    size_t len = 0;
    for (size_t at = 0; at < text.len;) {
        size_t end = at;
        if (is_of_class(needles, text.ptr[at], BYTE_LITERAL)) {
            end = end_of_class(needles, text, at, BYTE_LITERAL);
            memmove(out->bytes + len, text.ptr + at, end - at);
        }
        for (size_t i = at; out->extents && i < end; i++)
            out->extents[len + i - at] = extent_of(known, i, i + 1);
        len += end - at;
        if (end == text.len)
            break;

        char bytes[4];
        struct slice rest = slice_from(text, end);
        size_t count = take_decoded(&rest, escapes, bytes);
        at = text.len - rest.len;
        struct extent extent = extent_of(known, end, at);
        for (size_t i = 0; i < count; i++, len++) {
            out->bytes[len] = bytes[i];
            if (out->extents)
                out->extents[len] = extent;
        }
    }
    out->len = len;
    out->is_from_hex = false;
}

void decode_run(const struct needles *needles, struct slice run, unsigned escapes, struct decoded *out)
{
    decode(needles, run, NULL, escapes, out);
}

bool decode_again(const struct needles *needles, unsigned escapes, struct decoded *decoded)
{
    struct slice text = { decoded->bytes, decoded->len };
    if (escapes_started_in(text) & escapes)
        decode(needles, text, decoded->extents, escapes, decoded);
    return decoded->len < text.len;
}

/* With no branch, which random digits would mispredict. */
static unsigned value_of_digit(char hex_digit)
{
    unsigned char digit = (unsigned char)hex_digit;
    return (digit & 0xfU) + 9U * (digit >> 6U);
}

void decode_hex(struct slice run, struct slice digits, struct decoded *out)
{
    size_t offset = (size_t)(digits.ptr - run.ptr), len = digits.len / 2;
    char *bytes = out->bytes;
    for (size_t i = 0; i < len; i++)
        bytes[i] = (char)(value_of_digit(digits.ptr[2 * i]) << 4 | value_of_digit(digits.ptr[2 * i + 1]));
    for (size_t i = 0; out->extents && i < len; i++)
        out->extents[i] = extent_of(NULL, offset + 2 * i, offset + 2 * i + 2);
    out->len = len;
    out->is_from_hex = true;
}
