/* Writes text so that it arrives unchanged through 7-bit mail, and cannot be taken for structure. */
#include "mime.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/text.h"

/* So that lines stay within the 76 characters of RFC 2045 and 2047, a header's name included. */
enum { PLAIN_HEADER_MAX = 66, WORD_BYTES_MAX = 39, COLUMNS = 76 };

static bool is_printable(char c)
{
    return c >= ' ' && c <= '~';
}

void mime_encode_words(struct slice text, struct slice line_end, struct buffer *out)
{
    while (text.len > 0) {
        size_t len = text_head(text, WORD_BYTES_MAX).len;
        buffer_add_text(out, "=?utf-8?b?");
        base64_encode(slice_head(text, len), out);
        buffer_add_text(out, "?=");
        text = slice_from(text, len);
        if (text.len > 0)
            buffer_printf(out, "%.*s ", SLICE_ARG(line_end));
    }
}

void mime_write_words(struct slice text, struct slice line_end, struct buffer *out)
{
    if (text.len <= PLAIN_HEADER_MAX && slice_all(text, is_printable) &&
        slice_find(text, SLICE("=?")) == text.len)
        buffer_add(out, text);
    else
        mime_encode_words(text, line_end, out);
}

/* A dash that starts a line is escaped too, so that no line can be a boundary. */
static void write_quoted_printable(struct slice line, struct slice line_end, struct buffer *out)
{
    for (size_t i = 0, column = 0; i < line.len; i++) {
        if (column + 3 >= COLUMNS) {
            buffer_printf(out, "=%.*s", SLICE_ARG(line_end));
            column = 0;
        }
        char c = line.ptr[i];
        bool is_plain =
            is_printable(c) && c != '=' && !(c == ' ' && i + 1 == line.len) && !(c == '-' && column == 0);
        if (is_plain)
            buffer_add_byte(out, c);
        else
            buffer_printf(out, "=%02X", (unsigned char)c);
        column += is_plain ? 1 : 3;
    }
}

void mime_write_text(struct slice text, struct slice line_end, struct buffer *out)
{
    text_write_lines(SLICE("Content-Type: text/plain; charset=utf-8\n"
                           "Content-Transfer-Encoding: quoted-printable\n\n"),
                     line_end, out);
    while (text.len > 0) {
        write_quoted_printable(text_take_line(&text), line_end, out);
        buffer_add(out, line_end);
    }
}
