#include "keygate/inspect/json.h"

#include "keygate/base/encoding.h"

struct reader {
    struct slice rest;
    struct json_found *found;
    struct buffer key, step;
};

/* Where a value lies: off the pointer's way, or on it with `steps` still to go. */
struct course {
    bool on_way;
    struct slice steps;
    unsigned depth;
};

static struct slice skip_space(struct slice text)
{
    while (text.len > 0 && ascii_is_one_of(text.ptr[0], " \t\r\n"))
        text = slice_from(text, 1);
    return text;
}

struct slice json_skip_space(struct slice text)
{
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    return skip_space(text);
}

static bool take(struct reader *reader, char wanted)
{
    reader->rest = skip_space(reader->rest);
    return slice_skip(&reader->rest, (struct slice){ &wanted, 1 });
}

static bool take_code_unit(struct slice *rest, uint32_t *unit)
{
    struct slice after = *rest, digits;
    if (!slice_skip(&after, SLICE("\\u")) || !slice_take(&after, 4, &digits))
        return false;
    *unit = 0;
    for (size_t i = 0; i < digits.len; i++) {
        if (hex_digit_value(digits.ptr[i]) < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)hex_digit_value(digits.ptr[i]);
    }
    *rest = after;
    return true;
}

bool json_take_character(struct slice *rest, uint32_t *c)
{
    if (take_code_unit(rest, c)) {
        struct slice after = *rest;
        uint32_t low;
        if (*c >> 10 == 0xd800 >> 10 && take_code_unit(&after, &low) && low >> 10 == 0xdc00 >> 10) {
            *c = 0x10000 + ((*c & 0x3ff) << 10 | (low & 0x3ff));
            *rest = after;
        } else if (*c >> 11 == 0xd800 >> 11) {
            *c = 0xfffd;
        }
        return true;
    }
    if (!slice_skip(rest, SLICE("\\")))
        return utf8_take(rest, c) && *c >= ' ';

    struct slice letters = SLICE("\"\\/bfnrt"), letter;
    if (!slice_take(rest, 1, &letter) || slice_find(letters, letter) == letters.len)
        return false;
    *c = (uint32_t) "\"\\/\b\f\n\r\t"[slice_find(letters, letter)];
    return true;
}

static bool take_string(struct reader *reader, struct slice *inside)
{
    if (!take(reader, '"'))
        return false;
    *inside = reader->rest;
    for (uint32_t c; !slice_skip(&reader->rest, SLICE("\""));) {
        if (!json_take_character(&reader->rest, &c))
            return false;
    }
    inside->len -= reader->rest.len + 1;
    return true;
}

void json_unescape(struct slice text, struct buffer *out)
{
    for (uint32_t c; json_take_character(&text, &c);)
        utf8_encode(c, out);
}

static bool take_digits(struct slice *rest)
{
    size_t before = rest->len;
    while (rest->len > 0 && ascii_is_digit(rest->ptr[0]))
        *rest = slice_from(*rest, 1);
    return rest->len < before;
}

static bool take_number(struct slice *rest)
{
    slice_skip(rest, SLICE("-"));
    if (!slice_skip(rest, SLICE("0")) && !take_digits(rest))
        return false;
    if (slice_skip(rest, SLICE(".")) && !take_digits(rest))
        return false;
    if (!slice_skip_nocase(rest, SLICE("e")))
        return true;
    if (!slice_skip(rest, SLICE("+")))
        slice_skip(rest, SLICE("-"));
    return take_digits(rest);
}

static bool take_scalar(struct reader *reader)
{
    struct slice *rest = &reader->rest, unused;
    if (slice_starts_with(*rest, SLICE("\"")))
        return take_string(reader, &unused);
    return slice_skip(rest, SLICE("true")) || slice_skip(rest, SLICE("false")) ||
           slice_skip(rest, SLICE("null")) || take_number(rest);
}

void json_pointer_unescape(struct slice step, struct buffer *out)
{
    for (struct slice byte; step.len > 0;) {
        if (slice_skip(&step, SLICE("~0")))
            buffer_add_byte(out, '~');
        else if (slice_skip(&step, SLICE("~1")))
            buffer_add_byte(out, '/');
        else if (slice_take(&step, 1, &byte))
            buffer_add(out, byte);
    }
}

bool json_pointer_is_valid(struct slice pointer)
{
    if (!slice_starts_with(pointer, SLICE("/")))
        return false;
    for (struct slice before; slice_take_until(&pointer, '~', &before);) {
        if (pointer.len == 0 || !ascii_is_one_of(pointer.ptr[0], "01"))
            return false;
    }
    return true;
}

/* Go's decoder also folds the long s and the Kelvin sign into ASCII. */
static uint32_t fold_case(uint32_t c)
{
    return c == 0x17f ? 's' : c == 0x212a ? 'k' : c < 0x80 ? (uint32_t)ascii_lower((char)c) : c;
}

static bool equal_but_for_case(struct slice a, struct slice b)
{
    while (a.len > 0 && b.len > 0) {
        uint32_t one, other;
        if (!utf8_take(&a, &one) || !utf8_take(&b, &other) || fold_case(one) != fold_case(other))
            return false;
    }
    return a.len == b.len;
}

/* Reads `"key":` and says whether it is the step. False if it is malformed or only resembles the step. */
static bool take_key(struct reader *reader, const struct slice *step, bool *is_step)
{
    struct slice key;
    if (!take_string(reader, &key) || !take(reader, ':'))
        return false;
    if (!step)
        return true;
    buffer_truncate(&reader->key, 0);
    buffer_truncate(&reader->step, 0);
    json_unescape(key, &reader->key);
    json_pointer_unescape(*step, &reader->step);
    *is_step = slice_equal(buffer_slice(&reader->key), buffer_slice(&reader->step));
    return !reader->key.failed && !reader->step.failed &&
           (*is_step || !equal_but_for_case(buffer_slice(&reader->key), buffer_slice(&reader->step)));
}

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static bool take_value(struct reader *reader, struct course course)
{
    struct slice start = reader->rest = skip_space(reader->rest);
    bool is_object = take(reader, '{');
    bool descends = course.on_way && course.steps.len > 0;
    struct slice later = slice_from(course.steps, 1);
    struct slice step = slice_head(later, slice_find(later, SLICE("/")));
    later = slice_from(later, step.len);

    if (!is_object && !take(reader, '[')) {
        if (!take_scalar(reader))
            return false;
    } else if (course.depth == JSON_DEPTH_MAX) {
        return false;
    } else if (!take(reader, is_object ? '}' : ']')) {
        uint64_t index = 0, wanted, hits = 0;
        do {
            bool is_step =
                !is_object && descends && slice_to_number(step, UINT64_MAX, &wanted) && wanted == index++;
            if (is_object && !take_key(reader, descends ? &step : NULL, &is_step))
                return false;
            hits += is_step;
            if (hits > 1 || !take_value(reader, (struct course){ is_step, later, course.depth + 1 }))
                return false;
        } while (take(reader, ','));
        if (!take(reader, is_object ? '}' : ']'))
            return false;
    }

    struct slice value = slice_head(start, start.len - reader->rest.len);
    if (course.on_way && !descends)
        reader->found->value = value;
    if (descends && is_object && later.len == 0)
        reader->found->holder = value;
    return true;
}

bool json_find(struct slice document, struct slice pointer, struct json_found *found)
{
    *found = (struct json_found){ 0 };
    struct reader reader = { .rest = json_skip_space(document), .found = found };
    bool ok = take_value(&reader, (struct course){ .on_way = true, .steps = pointer }) &&
              skip_space(reader.rest).len == 0;
    buffer_free(&reader.key);
    buffer_free(&reader.step);
    return ok;
}
