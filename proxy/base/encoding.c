#include "keygate/base/encoding.h"

#define BASE64_LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const char base64_digits[] = BASE64_LETTERS_AND_DIGITS "+/";

int hex_digit_value(char digit)
{
    char lower = ascii_lower(digit);
    if (ascii_is_digit(digit))
        return digit - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

bool hex_to_number(struct slice digits, uint64_t *number)
{
    if (digits.len == 0 || digits.len > 2 * sizeof *number || !slice_all(digits, ascii_is_hex))
        return false;
    *number = 0;
    for (size_t i = 0; i < digits.len; i++)
        *number = *number << 4 | (uint64_t)hex_digit_value(digits.ptr[i]);
    return true;
}

void hex_encode(struct slice bytes, char *out)
{
    for (size_t i = 0; i < bytes.len; i++) {
        out[2 * i] = "0123456789abcdef"[(unsigned char)bytes.ptr[i] >> 4];
        out[2 * i + 1] = "0123456789abcdef"[(unsigned char)bytes.ptr[i] & 15];
    }
}

void base64_encode(struct slice bytes, struct buffer *out)
{
    for (; bytes.len > 0; bytes = slice_from(bytes, 3)) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < bytes.len ? (unsigned char)bytes.ptr[i] : 0U);
        char digits[4] = { '=', '=', '=', '=' };
        for (size_t i = 0; i < 4 && i <= bytes.len; i++)
            digits[i] = base64_digits[group >> (18 - 6 * i) & 63];
        buffer_add(out, (struct slice){ digits, sizeof digits });
    }
}

void base64url_encode_padded(struct slice bytes, struct buffer *out)
{
    size_t start = out->len;
    base64_encode(bytes, out);
    for (size_t i = start; i < out->len; i++) {
        char *digit = &out->data[out->start + i];
        if (*digit == '+')
            *digit = '-';
        else if (*digit == '/')
            *digit = '_';
    }
}

void base64url_encode(struct slice bytes, struct buffer *out)
{
    base64url_encode_padded(bytes, out);
    if (!out->failed)
        out->len -= (3 - bytes.len % 3) % 3;
}

static bool decode_digits(struct slice text, const char *digits, struct buffer *out)
{
    for (int i = 0; i < 2 && slice_ends_with(text, SLICE("=")); i++)
        text.len--;
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = text.ptr[i] ? strchr(digits, text.ptr[i]) : NULL;
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buffer_add_byte(out, (char)(bits >> bit_count & 0xff));
        }
    }
    return text.len % 4 != 1 && !out->failed;
}

bool base64_decode(struct slice text, struct buffer *out)
{
    return decode_digits(text, base64_digits, out);
}

bool base64url_decode(struct slice text, struct buffer *out)
{
    return decode_digits(text, BASE64_LETTERS_AND_DIGITS "-_", out);
}

bool percent_is_unreserved(char c)
{
    return ascii_is_alnum(c) || c == '-' || c == '.' || c == '_' || c == '~';
}

void percent_encode(struct slice bytes, const char *keep, struct buffer *out)
{
    for (size_t i = 0; i < bytes.len; i++) {
        char byte = bytes.ptr[i];
        if (percent_is_unreserved(byte) || ascii_is_one_of(byte, keep))
            buffer_add_byte(out, byte);
        else
            buffer_printf(out, "%%%02X", (unsigned char)byte);
    }
}

bool percent_take(struct slice *rest, char *byte)
{
    if (rest->len < 3 || rest->ptr[0] != '%')
        return false;
    int high = hex_digit_value(rest->ptr[1]), low = hex_digit_value(rest->ptr[2]);
    if (high < 0 || low < 0)
        return false;
    *byte = (char)(high * 16 + low);
    *rest = slice_from(*rest, 3);
    return true;
}

static void decode_escapes(struct slice text, char plus, struct buffer *out)
{
    while (text.len > 0) {
        char byte = (char)(text.ptr[0] == '+' ? plus : text.ptr[0]);
        if (!percent_take(&text, &byte))
            text = slice_from(text, 1);
        buffer_add_byte(out, byte);
    }
}

void percent_decode(struct slice text, struct buffer *out)
{
    decode_escapes(text, '+', out);
}

void percent_decode_form(struct slice text, struct buffer *out)
{
    decode_escapes(text, ' ', out);
}

/* How many bytes a character that starts with `lead` has, or 0 if none starts so. */
static size_t utf8_length(unsigned char lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;
    if (lead < 0xe0)
        return 2;
    return lead < 0xf0 ? 3 : 4;
}

/* RFC 3629, section 3. */
bool utf8_take(struct slice *rest, uint32_t *code_point)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (rest->len == 0)
        return false;
    unsigned char lead = (unsigned char)rest->ptr[0];
    size_t len = utf8_length(lead);
    if (len == 0 || len > rest->len)
        return false;
    uint32_t value = len == 1 ? lead : lead & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        unsigned char next = (unsigned char)rest->ptr[i];
        if ((next & 0xc0) != 0x80)
            return false;
        value = value << 6 | (next & 0x3fU);
    }
    if (value < smallest[len] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return false;
    *code_point = value;
    *rest = slice_from(*rest, len);
    return true;
}

bool utf8_is_valid(struct slice text)
{
    uint32_t code_point;
    while (utf8_take(&text, &code_point))
        continue;
    return text.len == 0;
}

bool is_text(struct slice *bytes, bool is_cut)
{
    struct slice rest = *bytes;
    for (uint32_t c; utf8_take(&rest, &c);)
        continue;
    if (rest.len > (is_cut ? 3U : 0U) || slice_has(*bytes, '\0'))
        return false;
    bytes->len -= rest.len;
    return true;
}

size_t utf8_spell(uint32_t code_point, char out[4])
{
    static const uint32_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    static const uint32_t largest[] = { 0x7f, 0x7ff, 0xffff };
    unsigned more = 0; /* bytes after the first */
    while (more < COUNT_OF(largest) && code_point > largest[more])
        more++;
    out[0] = (char)(leads[more] | code_point >> (6 * more));
    for (unsigned i = 1; i <= more; i++)
        out[i] = (char)(0x80 | (code_point >> (6 * (more - i)) & 0x3f));
    return more + 1;
}

void utf8_encode(uint32_t code_point, struct buffer *out)
{
    char bytes[4];
    buffer_add(out, (struct slice){ bytes, utf8_spell(code_point, bytes) });
}

/* Controls, line separators, the marks that change the direction of text, and some that show as nothing. */
static bool steers_display(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) || c == 0x200b || c == 0xfeff ||
           (c >= 0xe0000 && c <= 0xe007f);
}

static void escape(struct slice text, bool for_json, struct buffer *out)
{
    while (text.len > 0) {
        size_t plain = 0;
        while (plain < text.len && text.ptr[plain] >= ' ' && text.ptr[plain] <= '~' &&
               !(for_json && (text.ptr[plain] == '"' || text.ptr[plain] == '\\')))
            plain++;
        buffer_add(out, slice_head(text, plain));
        text = slice_from(text, plain);
        if (text.len == 0)
            break;

        uint32_t c = 0xfffd;
        if (!utf8_take(&text, &c))
            text = slice_from(text, 1);
        if (c == '"' || c == '\\')
            buffer_printf(out, "\\%c", (char)c);
        else if (steers_display(c) && c > 0xffff)
            buffer_printf(out, "\\u%04x\\u%04x", 0xd7c0 + (c >> 10), 0xdc00 + (c & 0x3ff));
        else if (steers_display(c))
            buffer_printf(out, "\\u%04x", c);
        else
            utf8_encode(c, out);
    }
}

void json_escape(struct slice text, struct buffer *out)
{
    if (slice_is_quotable(text))
        buffer_add(out, text);
    else
        escape(text, true, out);
}

void json_quote(struct slice text, struct buffer *out)
{
    buffer_add_byte(out, '"');
    json_escape(text, out);
    buffer_add_byte(out, '"');
}

void terminal_escape(struct slice text, struct buffer *out)
{
    escape(text, false, out);
}

void shell_quote(struct slice text, struct buffer *out)
{
    buffer_add_byte(out, '\'');
    for (struct slice before; slice_take_until(&text, '\'', &before);)
        buffer_printf(out, "%.*s'\\''", SLICE_ARG(before));
    buffer_printf(out, "%.*s'", SLICE_ARG(text));
}
