/* Bytes as text and back: hex, base64, percent escapes, UTF-8 and JSON strings. */
#pragma once

#include "keygate/base/buffer.h"

/* The digit's value, or -1. */
int hex_digit_value(char digit);
/* From 1 to 16 digits, and nothing else. */
MUST_USE bool hex_to_number(struct slice digits, uint64_t *number);
/* Writes 2 * bytes.len lower-case digits and no terminator. */
void hex_encode(struct slice bytes, char *out);

/* Appends base64 with padding (RFC 4648, section 4). */
void base64_encode(struct slice bytes, struct buffer *out);
/* Appends URL-safe base64 with padding (RFC 4648, section 5). */
void base64url_encode_padded(struct slice bytes, struct buffer *out);
/* Appends URL-safe base64 without padding. */
void base64url_encode(struct slice bytes, struct buffer *out);
/* Appends what the base64 decodes to, with or without padding. False if it is malformed or `out` fails. */
MUST_USE bool base64_decode(struct slice text, struct buffer *out);
/* As base64_decode(), for the URL-safe alphabet. */
MUST_USE bool base64url_decode(struct slice text, struct buffer *out);

/* Whether a URL never needs to escape the character (RFC 3986, section 2.3). */
bool percent_is_unreserved(char c);
/* Escapes all but the unreserved characters and those in `keep`. */
void percent_encode(struct slice bytes, const char *keep, struct buffer *out);
/* Takes one %XX from the front, if that is what is there. */
MUST_USE bool percent_take(struct slice *rest, char *byte);
/* Appends the text with each %XX decoded. A % that starts no escape stays as it is. */
void percent_decode(struct slice text, struct buffer *out);
/* As percent_decode(), and + becomes a space. */
void percent_decode_form(struct slice text, struct buffer *out);

/* Takes one well-formed character from the front. */
MUST_USE bool utf8_take(struct slice *rest, uint32_t *code_point);
/* Whether all of the text is well-formed UTF-8. */
bool utf8_is_valid(struct slice text);
/* Appends one character as UTF-8. */
void utf8_encode(uint32_t code_point, struct buffer *out);
/* Writes one character into `out` as UTF-8, and returns its length. */
size_t utf8_spell(uint32_t code_point, char out[4]);

/* Appends the text as the inside of a JSON string. Bytes that are not UTF-8 become U+FFFD. */
void json_escape(struct slice text, struct buffer *out);
/* Appends the text as a whole JSON string, with its quotes. */
void json_quote(struct slice text, struct buffer *out);
/*
 * Whether the bytes are UTF-8 with no NUL. With `is_cut`, a partial character at the end is dropped from
 * them.
 */
bool is_text(struct slice *bytes, bool is_cut);
/*
 * Appends the text with escapes for line ends, and for whatever could move the cursor, recolour or reorder a
 * terminal.
 */
void terminal_escape(struct slice text, struct buffer *out);

/* Appends the text, quoted as one word of a POSIX shell. */
void shell_quote(struct slice text, struct buffer *out);
