/*
 * Where in a text a key could be: in a run of the bytes that keys are spelled with. A run also goes on over a
 * wrap, which is the end of a full line of base64 with the indentation after it. No line of JSON ends like
 * that, and the blank line after a server-sent event ends any run, so neither is held back.
 */
#include "needles_internal.h"

/* Encoders wrap at 60, 64 or 76 columns, and some count a label before the first line. */
enum { BASE64_LINE_MIN = 48, INDENT_MAX = 32, WRAP_MAX = 2 + INDENT_MAX };

/* Without a capital it is a hash, a number or a ruler, on which a stream of text may well pause. */
static bool ends_base64_line(const struct needles *needles, struct slice text, size_t end)
{
    if (end < BASE64_LINE_MIN)
        return false;
    struct slice before = slice_head(text, end), line = slice_from(before, end - BASE64_LINE_MIN);
    if (end_of_class(needles, before, end - BASE64_LINE_MIN, BYTE_IN_BASE64_LINE) < end)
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
    if (!ends_base64_line(needles, text, start))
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

bool take_run(const struct needles *needles, struct slice *rest, struct run *run)
{
    size_t least = size_min(needles->shortest, BASE64_LINE_MIN);
    while (needles->first) {
        struct slice text =
            slice_from(*rest, byte_set_find_row(&needles->classes[BYTE_IN_RUN], *rest, least));
        if (text.len == 0)
            break;
        size_t plain_end = end_of_class(needles, text, 0, BYTE_PLAIN_IN_RUN), row_end = plain_end;
        if (row_end < text.len && is_of_class(needles, text.ptr[row_end], BYTE_IN_RUN))
            row_end = end_of_class(needles, text, row_end, BYTE_IN_RUN);
        size_t end = end_of_wrap(needles, text, row_end);
        if (end > row_end)
            end = end_of_wrapped(needles, text, end, BYTE_IN_RUN);
        *run =
            (struct run){ slice_head(text, end), .is_wrapped = end > row_end, .is_plain = end == plain_end };
        *rest = slice_from(text, end);
        if (end >= needles->shortest)
            return true;
    }
    return false;
}

/* The roles that all of the bytes at 0, 2, 4 and 6 can have. */
static inline unsigned alternate_roles(const struct needles *needles, const char *first)
{
    const unsigned char *bytes = (const unsigned char *)first;
    const uint8_t *roles = needles->hex_roles;
    return roles[bytes[0]] & roles[bytes[2]] & roles[bytes[4]] & roles[bytes[6]];
}

bool may_have_hex(const struct needles *needles, struct slice text)
{
    enum { PROBE_LEN = 8 };
    size_t least = 2 * needles->shortest;
    for (size_t end = least; end <= text.len; end += least - PROBE_LEN + 1) {
        unsigned even = alternate_roles(needles, text.ptr + end - PROBE_LEN);
        if (even == 0)
            continue;
        unsigned odd = alternate_roles(needles, text.ptr + end - PROBE_LEN + 1);
        if (odd != 0 && ((even | odd) & HEX_FIRST_DIGIT))
            return true;
    }
    return false;
}

bool take_hex_digits(const struct needles *needles, struct slice *rest, struct slice *digits)
{
    size_t least = size_min(2 * needles->shortest, BYTE_SET_ROW_MAX);
    do {
        struct slice text = slice_from(*rest, byte_set_find_row(&needles->classes[BYTE_HEX], *rest, least));
        *digits = slice_head(text, end_of_class(needles, text, 0, BYTE_HEX));
        *rest = slice_from(text, digits->len);
    } while (digits->len > 0 && digits->len < 2 * needles->shortest);
    return digits->len > 0;
}

size_t needles_reach(const struct needles *needles)
{
    return needles->reach;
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

static size_t count_held_back(const struct needles *needles, struct slice text)
{
    size_t most = needles->first ? size_min(text.len, needles->reach) : 0, start = text.len;
    if (end_of_class(needles, text, text.len - most, BYTE_HELD_BACK) == text.len)
        return most;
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

static bool is_dot(char c)
{
    return c == '.';
}

size_t needles_hold_back(const struct needles *needles, struct slice text)
{
    struct slice tail = slice_from(text, text.len - count_held_back(needles, text));
    if (needles->has_dots)
        return tail.len;
    slice_take_while(&tail, is_dot);
    return slice_ends_with(tail, SLICE("..")) ? 0 : tail.len;
}

bool needles_can_spare(const struct needles *needles, struct slice held)
{
    enum { SPARED_MAX = 7, LONG_KEY_MIN = 20 }; /* what follows the start of a shorter key could be guessed */
    if (held.len == 0)
        return true;
    /* A key may go on after a wrap. */
    if (needles->shortest < LONG_KEY_MIN || slice_has(held, '\n') || slice_has(held, '\r'))
        return false;
    size_t run = 0;
    while (run < held.len && run <= SPARED_MAX &&
           is_of_class(needles, held.ptr[held.len - 1 - run], BYTE_IN_RUN))
        run++;
    return run <= SPARED_MAX;
}
