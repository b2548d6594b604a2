/*
 * Whether what arrives on an HTTP/2 stream is a well-formed message (RFC 9113, section 8).
 *
 * nghttp2's own checks are turned off, because since its version 1.67 they answer one malformed message by
 * closing the whole connection. Each function here is false if the message is malformed.
 */
#pragma once

#include "keygate/http/message.h"

struct h2_message {
    bool is_request;
    bool answers_head; /* it is the response to a HEAD */
    bool in_body;      /* its final head has ended, so any more fields are trailers */
    unsigned seen;     /* the kinds of field that it has had, and what they said */
    int status;
    uint64_t length; /* of the body, if that is fixed */
};

MUST_USE bool h2_message_add_field(struct h2_message *message, struct slice name, struct slice value);
MUST_USE bool h2_message_end_block(struct h2_message *message, bool ends_stream);
/* Whether its body may reach this length. */
bool h2_message_may_grow_to(const struct h2_message *message, uint64_t length);
/* Whether it may end with a body of this length. */
bool h2_message_may_end_at(const struct h2_message *message, uint64_t length);
