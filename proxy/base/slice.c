#include "keygate/base/slice.h"

bool slice_ends_with_nocase(struct slice text, struct slice end)
{
    return text.len >= end.len && slice_equal_nocase(slice_from(text, text.len - end.len), end);
}

static bool is_ascii(char c)
{
    return (unsigned char)c < 0x80;
}

bool slice_has_nocase(struct slice text, struct slice word)
{
    while (text.len >= word.len && !slice_equal_nocase(slice_head(text, word.len), word))
        text = slice_from(text, 1);
    return text.len >= word.len;
}

bool slice_is_ascii(struct slice text)
{
    return slice_all(text, is_ascii);
}

#define EACH_BYTE(value) (0x0101010101010101U * (value))

/* Not 0 if some byte of the word is below `limit`, which is at most 128. */
static uint64_t any_below(uint64_t word, uint64_t limit)
{
    return (word - EACH_BYTE(limit)) & ~word & EACH_BYTE(0x80);
}

static uint64_t any_unprintable(uint64_t word)
{
    return any_below(word, ' ') | ((word | (word + EACH_BYTE(1))) & EACH_BYTE(0x80));
}

static uint64_t any_unquotable(uint64_t word)
{
    return any_unprintable(word) | any_below(word ^ EACH_BYTE('"'), 1) | any_below(word ^ EACH_BYTE('\\'), 1);
}

/* Whether `finds` gives 0 for all of the text, eight bytes at a time. A short text is filled up with spaces.
 */
static inline bool has_none(struct slice text, uint64_t (*finds)(uint64_t word))
{
    uint64_t found = 0, word = EACH_BYTE(' ');
    if (text.len < sizeof word) {
        for (size_t i = 0; i < text.len; i++)
            word = word << 8 | (unsigned char)text.ptr[i];
        return finds(word) == 0;
    }
    for (size_t at = 0; at < text.len && !found; at += sizeof word) {
        memcpy(&word, text.ptr + size_min(at, text.len - sizeof word), sizeof word);
        found = finds(word);
    }
    return found == 0;
}

bool slice_is_printable(struct slice text)
{
    return has_none(text, any_unprintable);
}

bool slice_is_quotable(struct slice text)
{
    return has_none(text, any_unquotable);
}

size_t slice_find(struct slice text, struct slice needle)
{
    if (needle.len == 0 || needle.len > text.len)
        return text.len;
    const char *found = needle.len == 1 ? memchr(text.ptr, needle.ptr[0], text.len)
                                        : memmem(text.ptr, text.len, needle.ptr, needle.len);
    return found ? (size_t)(found - text.ptr) : text.len;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct slice slice_trim(struct slice text)
{
    while (text.len > 0 && is_blank(text.ptr[0]))
        text = slice_from(text, 1);
    while (text.len > 0 && is_blank(text.ptr[text.len - 1]))
        text.len--;
    return text;
}

bool slice_take(struct slice *rest, size_t count, struct slice *taken)
{
    if (count > rest->len)
        return false;
    *taken = slice_head(*rest, count);
    *rest = slice_from(*rest, count);
    return true;
}

bool slice_take_number(struct slice *rest, size_t width, uint64_t *number)
{
    struct slice bytes;
    if (!slice_take(rest, width, &bytes))
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | (unsigned char)bytes.ptr[i];
    return true;
}

bool slice_take_counted(struct slice *rest, size_t width, struct slice *taken)
{
    struct slice after = *rest;
    uint64_t count;
    if (!slice_take_number(&after, width, &count) || !slice_take(&after, count, taken))
        return false;
    *rest = after;
    return true;
}

struct slice slice_first_line(struct slice text)
{
    size_t len = 0;
    while (len < text.len && text.ptr[len] != '\r' && text.ptr[len] != '\n')
        len++;
    return slice_head(text, len);
}

bool slice_skip_nocase(struct slice *rest, struct slice start)
{
    if (!slice_equal_nocase(slice_head(*rest, start.len), start))
        return false;
    *rest = slice_from(*rest, start.len);
    return true;
}

struct slice slice_next_of(struct slice *rest, const char *set)
{
    struct slice taken = slice_head(*rest, 0);
    while (taken.len < rest->len && !ascii_is_one_of(rest->ptr[taken.len], set))
        taken.len++;
    *rest = slice_from(*rest, taken.len);
    return taken;
}

bool slice_to_number(struct slice text, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!ascii_is_digit(text.ptr[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text.ptr[i] - '0', &value))
            return false;
    }
    if (text.len == 0 || value > max)
        return false;
    *number = value;
    return true;
}

bool slice_to_string(struct slice text, char *out, size_t size)
{
    if (text.len >= size || slice_has(text, '\0'))
        return false;
    if (text.len > 0)
        memcpy(out, text.ptr, text.len);
    out[text.len] = '\0';
    return true;
}
