/*
 * HTTP/1.1 on the wire (RFC 9112), with no I/O. It is strict: where the RFC lets a recipient repair a
 * message, this refuses it, because the next recipient might repair it another way.
 */
#pragma once

#include "keygate/http/parsed.h"
#include "keygate/http/request.h"

/* Finds the end of a head that arrives in pieces, looking at each byte once. Zero it for each head. */
struct h1_scanner {
    size_t line_start;
    size_t searched;
    size_t lines;
};

/*
 * `input` is everything received of the message so far. Sets `*head_len`, blank line included, once the head
 * is whole, and to 0 until then. Refuses a head as soon as it passes a limit or has a bare LF.
 */
MUST_USE struct refusal h1_scan_head(struct h1_scanner *scanner, struct slice input, size_t *head_len);

/* As h1_scan_head(), and also refuses a request as soon as its start shows that it is not HTTP. */
MUST_USE struct refusal h1_scan_request(struct h1_scanner *scanner, struct slice input, size_t *head_len);

/* Parsed heads borrow from the input, and hold their own fields, so they must not be copied. */
struct h1_request {
    struct request_parts parts; /* with a refusal, the connection cannot be read any further */
    bool http10, keep_alive, expects_continue;
    struct field storage[FIELDS_MAX];
};

struct h1_response {
    struct response response;
    bool chunked, keep_alive;
    struct field storage[FIELDS_MAX];
};

/* Parses a head that h1_scan_request() found. Any refusal is left in `parsed->parts`. */
void h1_parse_request(struct slice head, struct h1_request *parsed);
/* Parses a head that h1_scan_head() found. `answers_head` says that the request's method was HEAD. */
MUST_USE struct refusal h1_parse_response(struct slice head, bool answers_head, struct h1_response *parsed);
/* Field lines up to the blank line. `fields->items` must have room for FIELDS_MAX. */
MUST_USE struct refusal h1_parse_fields(struct slice lines, struct fields *fields);

/*
 * Scans and parses the head at the front of `input`, and on PARSED_DONE moves `input` past it. Each call
 * scans from the start, so it is for the command line, and not for a server that a sandbox can reach.
 */
MUST_USE enum parsed h1_take_request_head(struct slice *input, struct h1_request *parsed);
/* As h1_take_request_head(), for the response to any method but HEAD. */
MUST_USE enum parsed h1_take_response_head(struct slice *input, struct h1_response *parsed);

/* Appends the request's head. */
void h1_write_request(const struct request *request, struct buffer *out);
/* Appends the response's head. `connection` is the value of a Connection header, or NULL for none. */
void h1_write_response(const struct response *response, bool chunked, const char *connection,
                       struct buffer *out);
/* The line before `len` bytes of chunk data, which CRLF must follow. */
void h1_write_chunk_size(size_t len, struct buffer *out);
/* Appends the end of a chunked body, with its trailers. */
void h1_write_last_chunk(struct fields trailers, struct buffer *out);
