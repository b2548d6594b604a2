#include "keygate/base/charset.h"

#include "keygate/base/encoding.h"
#include "keygate/base/shortage.h"

#include <errno.h>
#include <iconv.h>

/* The target is wchar_t, which glibc reaches in one step. On its way to UTF-8 it would leave the text, and
 * any key in it, in a buffer of its own that is never wiped. */
bool charset_decode(const char *charset, struct slice bytes, struct buffer *out, struct error *error)
{
    iconv_t converter = iconv_open("WCHAR_T", charset);
    if (converter == (iconv_t)-1) {
        if (errno == ENOMEM)
            shortage_note();
        return FAIL_ERRNO(error, "this system's iconv cannot read %s", charset);
    }
    wchar_t characters[256];
    char *unread = (char *)bytes.ptr;
    bool is_valid = true;
    while (is_valid && bytes.len > 0) {
        char *end = (char *)characters;
        size_t room = sizeof characters;
        is_valid = iconv(converter, &unread, &bytes.len, &end, &room) != (size_t)-1 || errno == E2BIG;
        for (size_t i = 0; i < (sizeof characters - room) / sizeof(wchar_t); i++)
            utf8_encode((uint32_t)characters[i], out);
    }
    explicit_bzero(characters, sizeof characters);
    iconv_close(converter);
    return is_valid || FAIL(error, "the text is not valid %s", charset);
}

bool has_utf16_mark(struct slice bytes)
{
    return slice_starts_with(bytes, SLICE("\xff\xfe")) || slice_starts_with(bytes, SLICE("\xfe\xff"));
}

/* Undoes what editors and pasting do to UTF-8: other line ends, no-break spaces and byte order marks. */
static void add_normalised(struct slice text, struct buffer *out)
{
    for (struct slice byte; text.len > 0;) {
        if (slice_skip(&text, SLICE("\r\n")) || slice_skip(&text, SLICE("\r")))
            buffer_add_byte(out, '\n');
        else if (slice_skip(&text, SLICE("\xc2\xa0")))
            buffer_add_byte(out, ' ');
        else if (!slice_skip(&text, SLICE("\xef\xbb\xbf")) && slice_take(&text, 1, &byte))
            buffer_add(out, byte);
    }
}

bool text_file_decode(struct slice bytes, struct buffer *out, struct error *error)
{
    struct buffer converted = { .cap = SIZE_MAX, .sensitive = out->sensitive };
    bool ok = true;
    if (has_utf16_mark(bytes)) {
        ok = charset_decode("UTF-16", bytes, &converted, error);
        bytes = buffer_slice(&converted);
    }
    if (slice_has(bytes, '\0'))
        ok = FAIL(error, "the file holds a NUL, as binary files and UTF-16 without a byte order mark do; "
                         "save it as UTF-8");
    add_normalised(slice_next(&bytes, '\0'), out);
    out->failed |= converted.failed;
    buffer_free(&converted);
    return out->failed ? FAIL(error, "out of memory") : ok;
}

unsigned text_file_fault_line(struct slice written)
{
    unsigned line = 1;
    for (size_t i = 0; i < written.len; i++)
        line += written.ptr[i] == '\n';
    return line;
}
