/* Content codings (RFC 9110, section 8.4): which ones keygate can read, and reading them in bounded steps. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/message.h"

enum coding { CODING_IDENTITY, CODING_GZIP, CODING_DEFLATE, CODING_BROTLI, CODING_ZSTD, CODING_UNREADABLE };

/* What the fields of this name, such as Content-Encoding, say. Two codings on top of each other are
 * unreadable. */
enum coding coding_of(struct fields fields, struct slice name);
/* What a response's Content-Encoding says. */
enum coding coding_of_response(const struct response *response);
/* Whether Content-Encoding names more than one. */
bool coding_is_stacked(struct fields fields);

/*
 * Appends a list such as Accept-Encoding's, without the codings that keygate cannot read. Returns whether it
 * left any out.
 */
bool coding_limit_offer(struct slice offer, struct buffer *out);

/* Appends up to `most` bytes of what `input` decodes to. False unless that is all of it. */
MUST_USE bool coding_decode(enum coding coding, struct slice input, size_t most, struct buffer *out);

struct decoder;

/* For a coding that compresses. It holds at most 16 MiB. NULL if there is no memory. */
MUST_USE struct decoder *decoder_new(enum coding coding);
/* The bytes that the decoder holds. Takes NULL. */
size_t decoder_memory(const struct decoder *decoder);
/* Frees the decoder. Takes NULL. */
void decoder_free(struct decoder *decoder);

/*
 * Takes some of `input`, and writes up to `size` bytes. If it fills them all there may be more, even with no
 * more input. False if the data is malformed.
 */
MUST_USE bool decoder_step(struct decoder *decoder, struct slice *input, char *out, size_t size,
                           size_t *produced);
/* Whether it has just come to the end of a stream. gzip and zstd may have another after it. */
bool decoder_has_ended(const struct decoder *decoder);
/* Whether all the input taken so far has come out as output. zstd takes a whole block before it gives any. */
bool decoder_is_settled(const struct decoder *decoder);
