/* JSON's scalars: how strings and numbers are written, and what they mean. */
#include "scalar.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/json.h"

enum { ZEROS_MAX = 400, EXPONENT_MAX = 1000000000 };

struct number {
    bool negative, exponent_negative;
    struct slice whole, fraction, exponent;
};

static struct slice skip_space(struct slice text)
{
    while (text.len > 0 && (unsigned char)text.ptr[0] <= ' ' && ascii_is_one_of(text.ptr[0], " \t\r\n"))
        text = slice_from(text, 1);
    return text;
}

struct slice json_skip_space(struct slice text)
{
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    return skip_space(text);
}

static bool take_code_unit(struct slice *rest, uint32_t *unit)
{
    struct slice after = *rest, digits;
    uint64_t number;
    if (!slice_skip(&after, SLICE("\\u")) || !slice_take(&after, 4, &digits) ||
        !hex_to_number(digits, &number))
        return false;
    *unit = (uint32_t)number;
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

/* The run at the front that stands for itself, which is most of any string. */
static struct slice take_plain(struct slice *rest)
{
    size_t len = 0;
    while (len < rest->len && (signed char)rest->ptr[len] >= ' ' && rest->ptr[len] != '"' &&
           rest->ptr[len] != '\\')
        len++;
    struct slice plain = slice_head(*rest, len);
    *rest = slice_from(*rest, len);
    return plain;
}

void json_unescape(struct slice text, struct buffer *out)
{
    buffer_add(out, take_plain(&text));
    for (uint32_t c; json_take_character(&text, &c); buffer_add(out, take_plain(&text)))
        utf8_encode(c, out);
}

static bool take_digits(struct slice *rest, struct slice *digits)
{
    *digits = slice_take_while(rest, ascii_is_digit);
    return digits->len > 0;
}

static bool take_number(struct slice *rest, struct number *number)
{
    *number = (struct number){ .negative = slice_skip(rest, SLICE("-")) };
    if (!slice_skip(rest, SLICE("0")) && !take_digits(rest, &number->whole))
        return false;
    if (slice_skip(rest, SLICE(".")) && !take_digits(rest, &number->fraction))
        return false;
    if (!slice_skip_nocase(rest, SLICE("e")))
        return true;
    number->exponent_negative = !slice_skip(rest, SLICE("+")) && slice_skip(rest, SLICE("-"));
    return take_digits(rest, &number->exponent);
}

bool json_skip_number(struct slice *rest)
{
    struct number number;
    return take_number(rest, &number);
}

bool json_spells_number(struct slice text)
{
    return json_skip_number(&text) && text.len == 0;
}

/* Where the point stands, counted from the first digit that is written. */
static int64_t point_of(const struct number *number)
{
    uint64_t exponent = 0;
    if (number->exponent.len > 0 && !slice_to_number(number->exponent, EXPONENT_MAX, &exponent))
        exponent = EXPONENT_MAX;
    return (int64_t)number->whole.len + (number->exponent_negative ? -1 : 1) * (int64_t)exponent;
}

/* Past the last, all are zero. */
static int digit_at(const struct number *number, size_t at)
{
    if (at < number->whole.len)
        return number->whole.ptr[at] - '0';
    at -= number->whole.len;
    return at < number->fraction.len ? number->fraction.ptr[at] - '0' : 0;
}

/* -1, 0 or 1. `*first` is the place of its first digit that is not zero. */
static int sign_of(const struct number *number, size_t *first)
{
    for (*first = 0; *first < number->whole.len + number->fraction.len; ++*first) {
        if (digit_at(number, *first) != 0)
            return number->negative ? -1 : 1;
    }
    return 0;
}

bool json_compare_numbers(struct slice one, struct slice other, int *order)
{
    struct number a, b;
    size_t a_first, b_first, most_digits = one.len + other.len;
    if (!take_number(&one, &a) || one.len > 0 || !take_number(&other, &b) || other.len > 0)
        return false;
    int sign = sign_of(&a, &a_first);
    *order = sign - sign_of(&b, &b_first);
    if (*order != 0 || sign == 0)
        return true;
    int64_t a_point = point_of(&a) - (int64_t)a_first, b_point = point_of(&b) - (int64_t)b_first;
    *order = sign * ((a_point > b_point) - (a_point < b_point));
    for (size_t i = 0; *order == 0 && i < most_digits; i++)
        *order = sign * (digit_at(&a, a_first + i) - digit_at(&b, b_first + i));
    return true;
}

static void add_zeros(int64_t count, struct buffer *out)
{
    while (count-- > 0)
        buffer_add_byte(out, '0');
}

/* The value is 0.DIGITS times ten to the `point`. */
static void write_decimal(struct slice digits, int64_t point, struct buffer *out)
{
    int64_t count = (int64_t)digits.len;
    if (point < -ZEROS_MAX || point - count > ZEROS_MAX) {
        buffer_add(out, digits);
        buffer_printf(out, "e%lld", (long long)(point - count));
        return;
    }
    size_t whole = point > 0 ? (size_t)point : 0;
    buffer_add(out, whole > 0 ? slice_head(digits, whole) : SLICE("0"));
    add_zeros(point - count, out);
    if (point < count)
        buffer_add_byte(out, '.');
    add_zeros(-point, out);
    buffer_add(out, slice_from(digits, whole));
}

static void write_number(const struct number *number, struct buffer *out)
{
    struct buffer joined = { .cap = SIZE_MAX };
    buffer_add(&joined, number->whole);
    buffer_add(&joined, number->fraction);
    int64_t point = point_of(number);

    struct slice digits = buffer_slice(&joined);
    while (slice_skip(&digits, SLICE("0")))
        point--;
    while (slice_ends_with(digits, SLICE("0")))
        digits.len--;
    if (number->negative && digits.len > 0)
        buffer_add_byte(out, '-');
    write_decimal(digits, digits.len > 0 ? point : 0, out);
    out->failed |= joined.failed;
    buffer_free(&joined);
}

void json_write_meaning(struct slice scalar, struct buffer *out)
{
    struct slice rest = scalar;
    struct number number;
    if (json_opens_with(scalar, '"'))
        json_unescape(slice_head(slice_from(scalar, 1), scalar.len - 2), out);
    else if (take_number(&rest, &number))
        write_number(&number, out);
    else
        buffer_add(out, scalar);
}

/* Go's decoder also folds the long s and the Kelvin sign into ASCII. */
static uint32_t fold_case(uint32_t c)
{
    return c == 0x17f ? 's' : c == 0x212a ? 'k' : c < 0x80 ? (uint32_t)ascii_lower((char)c) : c;
}

/* A parser written in C may also end a key at its first NUL. */
bool json_key_resembles(struct slice key, struct slice name, bool *is_equal)
{
    uint32_t written, wanted;
    for (*is_equal = true; name.len > 0; *is_equal &= written == wanted) {
        if (!json_take_character(&key, &written) || !utf8_take(&name, &wanted) ||
            fold_case(written) != fold_case(wanted))
            return false;
    }
    *is_equal &= key.len == 0;
    return key.len == 0 || slice_starts_with(key, SLICE("\\u0000"));
}
