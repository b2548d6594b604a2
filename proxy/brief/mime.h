/*
 * Reading and writing MIME (RFC 2045 to 2047, and 2231) for people. Unlike mail.h, which refuses whatever is
 * in doubt, these give a best reading and say whether it is certain.
 */
#pragma once

#include "keygate/base/buffer.h"

/* A message, or a part of one. */
struct mime_entity {
    struct slice head, body; /* without the empty line between them */
};

struct mime_header {
    struct slice name;  /* empty for a line that is no header */
    struct slice value; /* still folded */
    struct slice whole; /* as written, without its last line end */
};

struct mime_entity mime_split(struct slice entity);
MUST_USE bool mime_next_header(struct slice *head, struct mime_header *header);
/* Gives the first value of that name, or an empty one, and returns how many there are. */
size_t mime_find(struct slice head, struct slice name, struct slice *value);
/* What comes before a value's parameters. */
struct slice mime_value_word(struct slice value);
/* Writes a parameter in UTF-8, however it was split and encoded. False if readers could differ on it. */
bool mime_parameter(struct slice value, struct slice name, struct buffer *out);

/* Each writes what it can, and is false if that is not certain. */
/* Takes either alphabet, and passes over line ends. */
MUST_USE bool mime_decode_base64(struct slice text, struct buffer *out);
MUST_USE bool mime_decode_transfer(struct slice encoding, struct slice body, struct buffer *out);
/* A header's value as UTF-8: unfolded, and with its encoded words decoded. */
bool mime_decode_words(struct slice value, struct buffer *out);

/* Over the parts of a multipart body. Set the first two members, and zero the rest. */
struct mime_parts {
    struct slice rest;
    struct slice delimiter; /* two dashes and the boundary */
    bool has_begun, has_ended;
    size_t outside; /* bytes before the first part and after the last, which readers do not show */
};

MUST_USE bool mime_next_part(struct mime_parts *parts, struct slice *part);

/* Writes UTF-8 text for a header as encoded words; the second only if it could not stand there as it is. */
void mime_encode_words(struct slice text, struct slice line_end, struct buffer *out);
void mime_write_words(struct slice text, struct slice line_end, struct buffer *out);
/* Writes a whole text/plain entity from UTF-8 with LF line ends. */
void mime_write_text(struct slice text, struct slice line_end, struct buffer *out);
