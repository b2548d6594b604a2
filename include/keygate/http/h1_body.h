/* Reads the body of an HTTP/1.1 message as it arrives (RFC 9112, sections 6 and 7.1). */
#pragma once

#include "keygate/http/h1.h"

struct h1_body {
    enum { H1_DONE, H1_FIXED, H1_UNTIL_CLOSE, H1_CHUNK_SIZE, H1_CHUNK_DATA, H1_CHUNK_END, H1_TRAILERS } state;
    uint64_t left;
    struct h1_scanner trailers;
};

/* With neither a length nor chunks, the body runs until the connection closes. */
struct h1_body h1_body_start(int64_t length, bool chunked);

struct h1_piece {
    enum { H1_PIECE_NONE, H1_PIECE_DATA, H1_PIECE_END, H1_PIECE_ERROR } kind;
    struct slice bytes;     /* DATA: content. END: the trailer section, for h1_parse_trailers(). */
    struct refusal refusal; /* ERROR */
};

/* Takes the next piece from `input`. After NONE, call again with what is left and whatever arrives next. */
MUST_USE struct h1_piece h1_body_next(struct h1_body *body, struct slice *input);

/* The end-to-end fields of an END piece. `trailers->items` must have room for FIELDS_MAX. */
void h1_parse_trailers(struct slice section, struct fields *trailers);
