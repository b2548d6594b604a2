/* A borrowed run of bytes. Everything that comes from the network is read through one. */
#pragma once

#include "keygate/base/compiler.h"

#include <string.h>

struct slice {
    const char *ptr;
    size_t len;
};

#define SLICE(literal) ((struct slice){ "" literal, sizeof(literal) - 1 })
/* The two arguments that "%.*s" takes. */
#define SLICE_ARG(slice) (int)(slice).len, (slice).len ? (slice).ptr : ""

/* The ascii_ functions ignore the locale, unlike <ctype.h>. */
static inline bool ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline bool ascii_is_alnum(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c);
}

static inline bool ascii_is_hex(char c)
{
    return ascii_is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F');
}

static inline bool ascii_is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline char ascii_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

/* NULL gives the empty slice. */
static inline struct slice slice_of(const char *text)
{
    return (struct slice){ text, text ? strlen(text) : 0 };
}

/* At most the first `count` bytes. */
static inline struct slice slice_head(struct slice text, size_t count)
{
    return (struct slice){ text.ptr, size_min(count, text.len) };
}

/* What follows the first `count` bytes, which may be nothing. */
static inline struct slice slice_from(struct slice text, size_t count)
{
    count = size_min(count, text.len);
    return count ? (struct slice){ text.ptr + count, text.len - count } : text;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool slice_equal_nocase(struct slice a, struct slice b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++) {
        if (a.ptr[i] != b.ptr[i] && ascii_lower(a.ptr[i]) != ascii_lower(b.ptr[i]))
            return false;
    }
    return true;
}

static inline bool slice_has(struct slice text, char c)
{
    return text.len > 0 && memchr(text.ptr, c, text.len) != NULL;
}

static inline bool slice_starts_with(struct slice text, struct slice start)
{
    return slice_equal(slice_head(text, start.len), start);
}

static inline bool slice_ends_with(struct slice text, struct slice end)
{
    return text.len >= end.len && slice_equal(slice_from(text, text.len - end.len), end);
}

bool slice_ends_with_nocase(struct slice text, struct slice end);
/* Whether `accepts` is true of every byte. It is true of the empty slice. */
static inline bool slice_all(struct slice text, bool (*accepts)(char))
{
    for (size_t i = 0; i < text.len; i++) {
        if (!accepts(text.ptr[i]))
            return false;
    }
    return true;
}

/* Whether `word` occurs in the text, ignoring the case of ASCII letters. */
bool slice_has_nocase(struct slice text, struct slice word);
bool slice_is_ascii(struct slice text);
/* Whether every byte is ASCII from the space to the tilde. */
bool slice_is_printable(struct slice text);
/* The same, and none is a double quote or a backslash, so that the text can stand in a JSON string as it is.
 */
bool slice_is_quotable(struct slice text);
/* The offset of the first `needle`, or text.len if there is none. */
size_t slice_find(struct slice text, struct slice needle);
/* Without spaces and tabs at either end. */
struct slice slice_trim(struct slice text);

/* Up to the first CR or LF. */
struct slice slice_first_line(struct slice text);

/*
 * Takes `count` bytes. Like each slice_take function, it moves `rest` past what it took, and leaves it alone
 * when it returns false.
 */
MUST_USE bool slice_take(struct slice *rest, size_t count, struct slice *taken);
/* Takes what comes before the separator, and skips the separator. False if there is none. */
MUST_USE static inline bool slice_take_until(struct slice *rest, char separator, struct slice *taken)
{
    const char *found = rest->len ? memchr(rest->ptr, separator, rest->len) : NULL;
    if (!found)
        return false;
    *taken = slice_head(*rest, (size_t)(found - rest->ptr));
    *rest = slice_from(*rest, taken->len + 1);
    return true;
}

/* Takes a big-endian number of `width` bytes. */
MUST_USE bool slice_take_number(struct slice *rest, size_t width, uint64_t *number);
/* Takes a big-endian length of `width` bytes, and then that many bytes. */
MUST_USE bool slice_take_counted(struct slice *rest, size_t width, struct slice *taken);
/* Moves `rest` past `start` if it begins with that, and says whether it did. */
static inline bool slice_skip(struct slice *rest, struct slice start)
{
    if (!slice_starts_with(*rest, start))
        return false;
    *rest = slice_from(*rest, start.len);
    return true;
}

/* As slice_skip(), ignoring the case of ASCII letters. */
bool slice_skip_nocase(struct slice *rest, struct slice start);
/* Takes everything up to the separator, or up to the end if there is none. */
static inline struct slice slice_next(struct slice *rest, char separator)
{
    struct slice taken = *rest;
    if (!slice_take_until(rest, separator, &taken))
        *rest = slice_from(*rest, rest->len);
    return taken;
}

/* Takes everything up to the first byte that is in `set`, which stays in `rest`, or up to the end. */
struct slice slice_next_of(struct slice *rest, const char *set);

/* Takes bytes for as long as `accepts` is true of them. */
static inline struct slice slice_take_while(struct slice *rest, bool (*accepts)(char))
{
    struct slice taken = slice_head(*rest, 0);
    while (taken.len < rest->len && accepts(rest->ptr[taken.len]))
        taken.len++;
    *rest = slice_from(*rest, taken.len);
    return taken;
}

/* Decimal digits only: no sign, no space, nothing above `max`. */
MUST_USE bool slice_to_number(struct slice text, uint64_t max, uint64_t *number);
/* Copies and terminates; false if it does not fit. */
MUST_USE bool slice_to_string(struct slice text, char *out, size_t size);
