/* A whole request as one run of bytes, to be stored or handed to another thread: its origin, then HTTP/1.1.
 */
#pragma once

#include "keygate/http/request.h"

/* Appends the request and its body, with a Content-Length however the body came. */
void packed_request_write(const struct request *request, struct slice body, struct buffer *out);
/*
 * Reads a packed request, or gives NULL. The result is the caller's to free(), and `*body` borrows from the
 * input.
 */
MUST_USE struct request *packed_request_read(struct slice packed_request, struct slice *body);

/* For a request of keygate's own, with at most 8 fields. False if the URL is not one that a request can have.
 */
MUST_USE bool packed_request_write_own(const char *method, struct slice url, struct fields fields,
                                       struct slice body, struct buffer *out);
/* Whether packed_request_write_own() would accept the URL. */
bool packed_request_can_address(struct slice url);
