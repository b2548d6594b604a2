/*
 * Where in a text a key could be: in a run of the bytes that keys are spelled with. A run also goes on over a
 * wrap, which is the end of a full line of base64 with the indentation after it. No line of JSON ends like
 * that, and the blank line after a server-sent event ends any run, so neither is held back.
 */
#include "needles_internal.h"

/* Encoders wrap at 60, 64 or 76 columns, and some count a label before the first line. */
enum { BASE64_LINE_MIN = 48, INDENT_MAX = 32, WRAP_MAX = 2 + INDENT_MAX };

/* Without a capital it is a hash, a number or a ruler, on which a stream of text may well pause. */
static bool ends_base64_line(const struct needles *needles, struct slice before)
{
    if (before.len < BASE64_LINE_MIN)
        return false;
    struct slice line = slice_from(before, before.len - BASE64_LINE_MIN);
    if (end_of_class(needles, line, 0, BYTE_IN_BASE64_LINE) < line.len)
        return false;
    for (size_t i = 0; i < line.len; i++) {
        if (line.ptr[i] >= 'A' && line.ptr[i] <= 'Z')
            return true;
    }
    return false;
}

/* The end of the wrap that starts at `start`, as far as it has come; or `start` if none does. */
static size_t end_of_wrap(const struct needles *needles, struct slice text, size_t start)
{
    size_t at = start;
    if (at < text.len && text.ptr[at] == '\r')
        at++;
    if (at < text.len && text.ptr[at] != '\n')
        return start;
    if (!ends_base64_line(needles, slice_head(text, start)))
        return start;
    at = size_min(at + 1, text.len);
    size_t most = size_min(at + INDENT_MAX, text.len);
    while (at < most && (text.ptr[at] == ' ' || text.ptr[at] == '\t'))
        at++;
    return at;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* Where a wrap that reaches as far as `end` would have started. */
static size_t start_of_blanks(struct slice text, size_t end)
{
    size_t start = end;
    while (start > 0 && end - start < WRAP_MAX && is_blank(text.ptr[start - 1]))
        start--;
    return start;
}

/* As end_of_class(), but it goes on over wraps. */
static size_t end_of_wrapped(const struct needles *needles, struct slice text, size_t at,
                             enum byte_class wanted)
{
    for (;;) {
        size_t end = end_of_class(needles, text, at, wanted);
        at = end_of_wrap(needles, text, end);
        if (at == end)
            return end;
    }
}

/*
 * Takes the next `least` or more bytes in a row that are of the class, and what comes before them. Most text
 * has none, and is passed over in strides.
 */
static inline bool take_row(const struct needles *needles, struct slice *rest, enum byte_class wanted,
                            size_t least, struct slice *row)
{
    struct slice text = *rest;
    for (size_t end = least; end <= text.len;) {
        if (!are_of_class(needles, text.ptr + end - PROBE_LEN, wanted)) {
            end += least - (PROBE_LEN - 1);
            continue;
        }
        size_t first = end - least, start = end - PROBE_LEN;
        while (start > first && is_of_class(needles, text.ptr[start - 1], wanted))
            start--;
        if (start > first) {
            end = start + least;
            continue;
        }
        end = end_of_class(needles, text, end, wanted);
        *row = slice_from(slice_head(text, end), start);
        *rest = slice_from(text, end);
        return true;
    }
    return false;
}

bool take_run(const struct needles *needles, struct slice *rest, struct run *run)
{
    struct slice row;
    while (needles->first &&
           take_row(needles, rest, BYTE_IN_RUN, size_min(needles->shortest, BASE64_LINE_MIN), &row)) {
        struct slice onwards = { row.ptr, row.len + rest->len };
        size_t end = end_of_wrapped(needles, onwards, row.len, BYTE_IN_RUN);
        *run = (struct run){ slice_head(onwards, end), .is_wrapped = end > row.len };
        *rest = slice_from(onwards, end);
        if (end >= needles->shortest)
            return true;
    }
    return false;
}

bool take_hex_digits(const struct needles *needles, struct slice *rest, struct slice *digits)
{
    return take_row(needles, rest, BYTE_HEX, 2 * needles->shortest, digits);
}

size_t needles_lead_in(const struct needles *needles, struct slice text)
{
    /* Before this, a line end may be a wrap because of what came before the text. */
    size_t at = BASE64_LINE_MIN + WRAP_MAX;
    if (at >= text.len)
        return text.len;
    size_t past_wrap = end_of_wrap(needles, text, start_of_blanks(text, at));
    return end_of_wrapped(needles, text, past_wrap > at ? past_wrap : at, BYTE_HELD_BACK);
}

size_t needles_hold_back(const struct needles *needles, struct slice text)
{
    size_t most = needles->first ? size_min(text.len, needles->reach) : 0, start = text.len;
    while (text.len - start < most) {
        if (is_of_class(needles, text.ptr[start - 1], BYTE_HELD_BACK)) {
            start--;
            continue;
        }
        size_t wrap = start_of_blanks(text, start);
        if (wrap == start || end_of_wrap(needles, text, wrap) < start)
            break;
        start = wrap;
    }
    return size_min(text.len - start, most);
}
