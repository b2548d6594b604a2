/*
 * Signs an aws-chunked body again. Each signature covers the one before it, and stands ahead of what it
 * signs, so a chunk is held until it is whole. Only the signatures change.
 *
 *     400;chunk-signature=HEX CRLF  data CRLF        any number of times
 *     0;chunk-signature=HEX CRLF
 *     x-amz-checksum-NAME:VALUE CRLF                 these two only with a trailer
 *     x-amz-trailer-signature:HEX CRLF
 *     CRLF
 */
#include "internal.h"

#include "keygate/base/encoding.h"

#include <stdio.h>
#include <stdlib.h>

enum { CHUNK_MAX = 2 * 1024 * 1024, LINE_LEN_MAX = 256 };

#define CRLF SLICE("\r\n")

enum expecting { SIZE_LINE, DATA, CHECKSUM_LINE, SIGNATURE_LINE, LAST_LINE, NOTHING };

struct chunk_signer {
    struct sigv4_key key;
    struct sigv4_hex previous;
    bool has_trailer;
    enum expecting expecting;
    struct refusal refusal; /* the first, which stands */
    struct buffer line;     /* as much of one as has come; a size line stays until its chunk is sent */
    struct buffer data;     /* a chunk and its CRLF; later the checksum, as it is signed */
    size_t size;            /* of the chunk */
};

struct chunk_signer *chunk_signer_new(const struct sigv4_key *key, const struct sigv4_hex *seed,
                                      bool has_trailer)
{
    struct chunk_signer *signer = calloc(1, sizeof *signer);
    if (!signer)
        return NULL;
    signer->key = *key;
    signer->previous = *seed;
    signer->has_trailer = has_trailer;
    signer->data.cap = CHUNK_MAX + CRLF.len;
    return signer;
}

void chunk_signer_free(struct chunk_signer *signer)
{
    if (!signer)
        return;
    buffer_free(&signer->line);
    buffer_free(&signer->data);
    explicit_bzero(signer, sizeof *signer);
    free(signer);
}

/* Sends the held line, which ends in a signature and CRLF, with the next signature of the chain instead. */
static void send_signed_line(struct chunk_signer *signer, struct slice message, struct buffer *out)
{
    bool is_trailer = signer->expecting == SIGNATURE_LINE;
    const char *algorithm = is_trailer ? SIGV4_ALGORITHM "-TRAILER" : SIGV4_ALGORITHM "-PAYLOAD";
    char lines[2 * sizeof signer->previous.text + 1];
    snprintf(lines, sizeof lines, "%s\n%s", signer->previous.text, is_trailer ? "" : SIGV4_EMPTY_HASH "\n");
    out->failed |= !sigv4_key_sign(&signer->key, algorithm, lines, message, &signer->previous);

    struct slice line = buffer_slice(&signer->line);
    buffer_add(out, slice_head(line, line.len - SIGV4_HEX_LEN - CRLF.len));
    buffer_add_text(out, signer->previous.text);
    buffer_add(out, CRLF);
}

static bool is_signature(struct slice text, struct slice label)
{
    return slice_skip(&text, label) && sigv4_is_hex(text);
}

static struct refusal pass_size_line(struct chunk_signer *signer, struct slice line, struct buffer *out)
{
    uint64_t size;
    if (!hex_to_number(slice_next(&line, ';'), &size) || !is_signature(line, SLICE("chunk-signature=")))
        return REFUSE(BAD_REQUEST, "an aws-chunked chunk does not start with its size and signature");
    if (size > CHUNK_MAX)
        return REFUSE(BODY_TOO_LARGE, "a signed aws-chunked chunk is larger than 2 MiB");
    signer->size = (size_t)size;
    if (size > 0) {
        signer->expecting = DATA;
        return NO_REFUSAL;
    }
    send_signed_line(signer, SLICE(""), out);
    signer->expecting = signer->has_trailer ? CHECKSUM_LINE : LAST_LINE;
    return NO_REFUSAL;
}

static bool is_base64_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "+/=");
}

/* No rule sees a trailer, so it may be a checksum and nothing else. */
static struct refusal pass_checksum_line(struct chunk_signer *signer, struct slice line, struct buffer *out)
{
    struct slice name = slice_next(&line, ':'), kind = name;
    struct slice value = slice_trim(slice_next(&line, '\n'));
    if (!slice_skip_nocase(&kind, SLICE("x-amz-checksum-")) || !is_token(kind) || value.len == 0 ||
        !slice_all(value, is_base64_character) || line.len > 0)
        return REFUSE(BAD_REQUEST, "the aws-chunked trailer is not an x-amz-checksum header");
    for (size_t i = 0; i < name.len; i++)
        buffer_add_byte(&signer->data, ascii_lower(name.ptr[i]));
    buffer_printf(&signer->data, ":%.*s\n", SLICE_ARG(value));
    buffer_add(out, buffer_slice(&signer->line));
    signer->expecting = SIGNATURE_LINE;
    return NO_REFUSAL;
}

static struct refusal pass_signature_line(struct chunk_signer *signer, struct slice line, struct buffer *out)
{
    if (!is_signature(line, SLICE("x-amz-trailer-signature:")))
        return REFUSE(BAD_REQUEST, "the aws-chunked checksum is not followed by x-amz-trailer-signature");
    send_signed_line(signer, buffer_slice(&signer->data), out);
    signer->expecting = LAST_LINE;
    return NO_REFUSAL;
}

static struct refusal pass_last_line(struct chunk_signer *signer, struct slice line, struct buffer *out)
{
    if (line.len > 0)
        return REFUSE(BAD_REQUEST, "the aws-chunked body does not end with an empty line");
    buffer_add(out, CRLF);
    signer->expecting = NOTHING;
    return NO_REFUSAL;
}

static struct refusal pass_line(struct chunk_signer *signer, struct slice line, struct buffer *out)
{
    switch (signer->expecting) {
    case SIZE_LINE:
        return pass_size_line(signer, line, out);
    case CHECKSUM_LINE:
        return pass_checksum_line(signer, line, out);
    case SIGNATURE_LINE:
        return pass_signature_line(signer, line, out);
    default:
        return pass_last_line(signer, line, out);
    }
}

/* Only CRLF ends a line. Some SDKs put an LF of its own after the checksum, which S3 accepts. */
static struct refusal take_line(struct chunk_signer *signer, struct slice *bytes, struct buffer *out)
{
    struct slice piece = slice_head(*bytes, slice_find(*bytes, SLICE("\n")) + 1);
    if (signer->line.len + piece.len > LINE_LEN_MAX)
        return REFUSE(BAD_REQUEST, "a line of the aws-chunked framing is too long");
    buffer_add(&signer->line, piece);
    *bytes = slice_from(*bytes, piece.len);

    struct slice line = buffer_slice(&signer->line);
    if (!slice_ends_with(line, CRLF))
        return NO_REFUSAL;
    struct refusal refusal = pass_line(signer, slice_head(line, line.len - CRLF.len), out);
    if (signer->expecting != DATA)
        buffer_consume(&signer->line, line.len);
    return refusal;
}

static struct refusal take_data(struct chunk_signer *signer, struct slice *bytes, struct buffer *out)
{
    size_t whole = signer->size + CRLF.len;
    struct slice piece = slice_head(*bytes, whole - signer->data.len);
    buffer_add(&signer->data, piece);
    *bytes = slice_from(*bytes, piece.len);

    struct slice data = buffer_slice(&signer->data);
    if (data.len < whole)
        return NO_REFUSAL;
    if (!slice_ends_with(data, CRLF))
        return REFUSE(BAD_REQUEST, "an aws-chunked chunk does not end where its size says");
    send_signed_line(signer, slice_head(data, signer->size), out);
    buffer_add(out, data);
    buffer_consume(&signer->line, signer->line.len);
    buffer_consume(&signer->data, data.len);
    signer->expecting = SIZE_LINE;
    return NO_REFUSAL;
}

struct refusal chunk_signer_pass(struct chunk_signer *signer, struct slice bytes, struct buffer *out)
{
    while (bytes.len > 0 && !signer->refusal.code) {
        if (signer->expecting == NOTHING)
            signer->refusal = REFUSE(BAD_REQUEST, "the aws-chunked body goes on after its end");
        else if (signer->expecting == DATA)
            signer->refusal = take_data(signer, &bytes, out);
        else
            signer->refusal = take_line(signer, &bytes, out);
        if (signer->line.failed || signer->data.failed || out->failed)
            signer->refusal = OUT_OF_MEMORY;
    }
    return signer->refusal;
}

size_t chunk_signer_kept(const struct chunk_signer *signer)
{
    return signer->data.len;
}

struct refusal chunk_signer_end(const struct chunk_signer *signer)
{
    if (signer->refusal.code || signer->expecting == NOTHING)
        return signer->refusal;
    return REFUSE(BAD_REQUEST, "the aws-chunked body stops before its end");
}
