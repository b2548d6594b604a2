/* Bytes as text and back: hex, base64, percent escapes, UTF-8 and JSON strings. */
#pragma once

#include "keygate/base/buffer.h"

/* The digit's value, or -1. */
int hex_digit_value(char digit);
/* From 1 to 16 digits, and nothing else. */
MUST_USE bool hex_to_number(struct slice digits, uint64_t *number);
/* Writes 2 * bytes.len lower-case digits and no terminator. */
void hex_encode(struct slice bytes, char *out);

/* RFC 4648, section 4. Decoding accepts missing padding. */
void base64_encode(struct slice bytes, struct buffer *out);
/* Section 5, with and without padding. */
void base64url_encode_padded(struct slice bytes, struct buffer *out);
void base64url_encode(struct slice bytes, struct buffer *out);
MUST_USE bool base64_decode(struct slice text, struct buffer *out);
MUST_USE bool base64url_decode(struct slice text, struct buffer *out);

/* RFC 3986, section 2.3. */
bool percent_is_unreserved(char c);
/* Escapes all but the unreserved characters and those in `keep`. */
void percent_encode(struct slice bytes, const char *keep, struct buffer *out);
/* Takes one %XX from the front, if that is what is there. */
MUST_USE bool percent_take(struct slice *rest, char *byte);
/* A % that starts no escape stays as it is. */
void percent_decode(struct slice text, struct buffer *out);
/* The same, where + is a space. */
void percent_decode_form(struct slice text, struct buffer *out);

/* Takes one well-formed character from the front. */
MUST_USE bool utf8_take(struct slice *rest, uint32_t *code_point);
bool utf8_is_valid(struct slice text);
void utf8_encode(uint32_t code_point, struct buffer *out);
/* The same into `out`. Returns the length. */
size_t utf8_spell(uint32_t code_point, char out[4]);

/* The inside of a JSON string. Bytes that are not UTF-8 become U+FFFD. */
void json_escape(struct slice text, struct buffer *out);
/* The same, in quotes. */
void json_quote(struct slice text, struct buffer *out);
/* Whether it is UTF-8 with no NUL. If it has been cut, a part of a character at its end is taken off first.
 */
bool is_text(struct slice *bytes, bool is_cut);
/* Text that cannot move the cursor, recolour or reorder a terminal. Line ends are escaped too. */
void terminal_escape(struct slice text, struct buffer *out);

/* As one word of a POSIX shell. */
void shell_quote(struct slice text, struct buffer *out);
