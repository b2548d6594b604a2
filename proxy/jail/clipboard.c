#include "keygate/jail/clipboard.h"

#include "keygate/base/slice.h"

enum { ESCAPE = 0x1b, OSC_8_BIT = 0x9d, XTERM_CLIPBOARD = 52, KITTY_CLIPBOARD = 5522 };

/* An answer is ESC ] NUMBER ; and then printable ASCII, up to a terminator. */
static bool passes(struct clipboard_filter *filter, char c)
{
    if (filter->place == CLIPBOARD_CONTENT && c >= ' ' && c <= '~')
        return false;
    if (filter->place == CLIPBOARD_NUMBER && ascii_is_digit(c) && filter->number <= KITTY_CLIPBOARD) {
        filter->number = filter->number * 10 + (unsigned)(c - '0');
        return true;
    }
    bool is_clipboard = filter->place == CLIPBOARD_NUMBER && c == ';' &&
                        (filter->number == XTERM_CLIPBOARD || filter->number == KITTY_CLIPBOARD);
    bool opens = (filter->place == CLIPBOARD_AFTER_ESCAPE && c == ']') || (unsigned char)c == OSC_8_BIT;
    filter->number = 0;
    filter->place = is_clipboard  ? CLIPBOARD_CONTENT
                    : opens       ? CLIPBOARD_NUMBER
                    : c == ESCAPE ? CLIPBOARD_AFTER_ESCAPE
                                  : CLIPBOARD_TEXT;
    return true;
}

size_t clipboard_filter(struct clipboard_filter *filter, char *typed, size_t len)
{
    size_t kept = 0;
    for (size_t i = 0; i < len; i++) {
        if (passes(filter, typed[i]))
            typed[kept++] = typed[i];
    }
    return kept;
}
