/*
 * A program can ask a terminal for the clipboard, and the answer arrives as if typed. It is the answer that
 * is caught, since the question can reach the terminal by many ways, such as a pipe or a multiplexer.
 */
#pragma once

#include <stddef.h>

/* Zero it before use. */
struct clipboard_filter {
    enum { CLIPBOARD_TEXT, CLIPBOARD_AFTER_ESCAPE, CLIPBOARD_NUMBER, CLIPBOARD_CONTENT } place;
    unsigned number;
};

/*
 * Removes the content of any clipboard answer from what was typed, and returns the length that is left. No
 * keystroke is held back for the next call.
 */
size_t clipboard_filter(struct clipboard_filter *filter, char *typed, size_t len);
