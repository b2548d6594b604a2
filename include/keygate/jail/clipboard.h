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

/* Takes the content out of any answer in what was typed, and gives the length that is left. It holds no key
 * back. */
size_t clipboard_filter(struct clipboard_filter *filter, char *typed, size_t len);
