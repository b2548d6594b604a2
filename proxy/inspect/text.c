#include "keygate/inspect/text.h"

#include "keygate/base/charset.h"
#include "keygate/base/encoding.h"

enum { REPLACEMENT = 0xfffd };

bool text_is_plain(struct slice bytes)
{
    return !slice_has(bytes, '\0') && utf8_is_valid(bytes);
}

bool text_is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice text_trim(struct slice text)
{
    while (text.len > 0 && text_is_space(text.ptr[0]))
        text = slice_from(text, 1);
    while (text.len > 0 && text_is_space(text.ptr[text.len - 1]))
        text.len--;
    return text;
}

struct slice text_head(struct slice text, size_t count)
{
    for (int i = 0; i < 3 && count > 0 && count < text.len && ((unsigned char)text.ptr[count] & 0xc0) == 0x80;
         i++)
        count--;
    return slice_head(text, count);
}

bool text_is_among(struct slice word, const char *const words[])
{
    while (*words && !slice_equal_nocase(word, slice_of(*words)))
        words++;
    return *words != NULL;
}

struct slice text_take_line(struct slice *rest)
{
    struct slice line = slice_first_line(*rest);
    *rest = slice_from(*rest, line.len);
    slice_skip(rest, SLICE("\r"));
    slice_skip(rest, SLICE("\n"));
    return line;
}

void text_write_lines(struct slice text, struct slice line_end, struct buffer *out)
{
    while (text.len > 0) {
        size_t before = text.len;
        struct slice line = text_take_line(&text);
        buffer_add(out, line);
        if (line.len < before)
            buffer_add(out, line_end);
    }
}

bool text_write_utf8(struct slice bytes, struct buffer *out)
{
    if (text_is_plain(bytes)) {
        buffer_add(out, bytes);
        return true;
    }
    while (bytes.len > 0) {
        uint32_t c = 0;
        if (!utf8_take(&bytes, &c)) {
            bytes = slice_from(bytes, 1);
            c = 0;
        }
        utf8_encode(c ? c : REPLACEMENT, out);
    }
    return false;
}

/* Mail readers take Latin-1 for windows-1252, as browsers do. */
bool text_write_from(struct slice charset, struct slice bytes, struct buffer *out)
{
    static const char *const western[] = {
        "iso-8859-1", "latin1", "latin-1", "windows-1252", "cp1252", NULL
    };
    static const char *const unicode[] = { "", "utf-8", "utf8", "us-ascii", "ascii", NULL };
    if (!text_is_among(charset, western))
        return text_write_utf8(bytes, out) && text_is_among(charset, unicode);

    /* iconv stops at the five bytes that have no character. As NUL, each spoils only itself. */
    struct buffer known = { .cap = SIZE_MAX }, text = { .cap = SIZE_MAX };
    for (size_t i = 0; i < bytes.len; i++)
        buffer_add_byte(&known,
                        (char)(ascii_is_one_of(bytes.ptr[i], "\x81\x8d\x8f\x90\x9d") ? 0 : bytes.ptr[i]));
    struct error ignored;
    bool is_decoded = charset_decode("WINDOWS-1252", buffer_slice(&known), &text, &ignored);
    bool is_plain = text_write_utf8(is_decoded ? buffer_slice(&text) : bytes, out);
    out->failed |= known.failed || text.failed;
    buffer_free(&known);
    buffer_free(&text);
    return is_decoded && is_plain;
}
