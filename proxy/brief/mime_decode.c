/* Transfer encodings (RFC 2045, section 6) and encoded words (RFC 2047). */
#include "mime.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/text.h"

enum { WORD_MAX = 1024 };

static int digit_value(char c)
{
    if (ascii_is_letter(c))
        return c >= 'a' ? c - 'a' + 26 : c - 'A';
    if (ascii_is_digit(c))
        return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool mime_decode_base64(struct slice text, struct buffer *out)
{
    char *room = buffer_reserve(out, text.len / 4 * 3 + 3);
    bool is_certain = room != NULL, is_padded = false;
    uint32_t bits = 0, bit_count = 0;
    size_t len = 0;
    for (size_t i = 0; room && i < text.len; i++) {
        int digit = digit_value(text.ptr[i]);
        if (text.ptr[i] == '=') {
            is_padded = true;
            bit_count = 0;
        } else if (digit < 0) {
            is_certain &= text_is_space(text.ptr[i]);
        } else {
            is_certain &= !is_padded;
            bits = (bits << 6 | (uint32_t)digit) & 0xffff;
            bit_count += 6;
        }
        if (bit_count >= 8) {
            bit_count -= 8;
            room[len++] = (char)(bits >> bit_count & 0xff);
        }
    }
    if (room)
        buffer_commit(out, len);
    return is_certain;
}

/* An = that starts no escape stays as it is. */
static void decode_escapes(struct slice text, char underscore, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        int high = text.ptr[i] == '=' && i + 2 < text.len ? hex_digit_value(text.ptr[i + 1]) : -1;
        int low = high >= 0 ? hex_digit_value(text.ptr[i + 2]) : -1;
        buffer_add_byte(out, (char)(low >= 0             ? high * 16 + low
                                    : text.ptr[i] == '_' ? underscore
                                                         : text.ptr[i]));
        i += low >= 0 ? 2 : 0;
    }
}

static void decode_quoted_printable(struct slice text, struct buffer *out)
{
    while (text.len > 0) {
        struct slice start = text, line = text_take_line(&text);
        struct slice line_end = slice_from(slice_head(start, start.len - text.len), line.len);
        while (line.len > 0 && text_is_space(line.ptr[line.len - 1]))
            line.len--;
        bool is_soft = slice_ends_with(line, SLICE("="));
        decode_escapes(slice_head(line, line.len - is_soft), '_', out);
        if (!is_soft)
            buffer_add(out, line_end);
    }
}

bool mime_decode_transfer(struct slice encoding, struct slice body, struct buffer *out)
{
    if (slice_equal_nocase(encoding, SLICE("base64")))
        return mime_decode_base64(body, out) && !slice_has(body, '-') && !slice_has(body, '_');
    if (slice_equal_nocase(encoding, SLICE("quoted-printable"))) {
        decode_quoted_printable(body, out);
        return true;
    }
    buffer_add(out, body);
    return text_is_among(encoding, (const char *const[]){ "", "7bit", "8bit", "binary", NULL });
}

/* Neighbouring words are decoded together, since some writers split a character between two. */
struct words {
    struct slice charset;
    struct buffer bytes;
    bool is_certain;
};

static void flush(struct words *words, struct buffer *out)
{
    if (words->bytes.len > 0)
        words->is_certain &= text_write_from(words->charset, buffer_slice(&words->bytes), out);
    out->failed |= words->bytes.failed;
    buffer_truncate(&words->bytes, 0);
}

static bool take_word(struct slice *rest, struct words *words, struct buffer *out)
{
    struct slice word = slice_head(*rest, WORD_MAX), charset, encoding, text;
    if (!slice_skip(&word, SLICE("=?")) || !slice_take_until(&word, '?', &charset) ||
        !slice_take_until(&word, '?', &encoding) || !slice_take_until(&word, '?', &text) ||
        !slice_skip(&word, SLICE("=")) || encoding.len != 1 || !ascii_is_one_of(encoding.ptr[0], "bBqQ"))
        return false;
    *rest = slice_from(*rest, (size_t)(word.ptr - rest->ptr));
    charset = slice_next(&charset, '*'); /* a language may follow */
    if (!slice_equal_nocase(charset, words->charset))
        flush(words, out);
    words->charset = charset;
    if (ascii_lower(encoding.ptr[0]) == 'b')
        words->is_certain &= mime_decode_base64(text, &words->bytes);
    else
        decode_escapes(text, ' ', &words->bytes);
    return true;
}

bool mime_decode_words(struct slice value, struct buffer *out)
{
    struct words words = { .is_certain = true };
    for (bool after_word = false; value.len > 0;) {
        if (take_word(&value, &words, out)) {
            after_word = true;
            continue;
        }
        struct slice plain = slice_head(value, 1 + slice_find(slice_from(value, 1), SLICE("=?")));
        value = slice_from(value, plain.len);
        if (after_word && slice_all(plain, text_is_space) && take_word(&value, &words, out))
            continue;
        after_word = false;
        words.is_certain &= !slice_starts_with(plain, SLICE("=?"));
        flush(&words, out);
        while (plain.len > 0)
            words.is_certain &= text_write_utf8(text_take_line(&plain), out);
    }
    flush(&words, out);
    buffer_free(&words.bytes);
    return words.is_certain;
}
