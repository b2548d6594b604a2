/* Text for people: telling it from other bytes, its charsets and its line ends. */
#pragma once

#include "keygate/base/buffer.h"

/* UTF-8 without NUL. */
bool text_is_plain(struct slice bytes);
/* Whether the character is a space, a tab, CR or LF. */
bool text_is_space(char c);
/* Without spaces, tabs and line ends at either end. */
struct slice text_trim(struct slice text);
/* At most the first `count` bytes of UTF-8, without splitting a character. */
struct slice text_head(struct slice text, size_t count);
/* Whether `word` is in a list that ends with NULL, in any case. */
bool text_is_among(struct slice word, const char *const words[]);

/* Takes a line that ends in CRLF, LF, CR or nothing, and returns it without that. */
struct slice text_take_line(struct slice *rest);
/* Writes every line end as `line_end`. */
void text_write_lines(struct slice text, struct slice line_end, struct buffer *out);

/* Always writes plain text, with U+FFFD for NUL and for what is not UTF-8. False if that was needed. */
bool text_write_utf8(struct slice bytes, struct buffer *out);
/*
 * As text_write_utf8(), from UTF-8, ASCII, Latin-1 or windows-1252. With any other charset, or bytes that are
 * not in the one named, it is false, and writes the bytes undecoded so that a reader still sees all of them.
 */
bool text_write_from(struct slice charset, struct slice bytes, struct buffer *out);
