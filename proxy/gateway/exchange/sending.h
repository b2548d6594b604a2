/* The request's way to the origin: the keys go into its head, and its body follows. */
#pragma once

#include "steps.h"

struct sending {
    bool is_head_sent;
    bool is_end_sent;
    bool has_reached_origin; /* on this try or an earlier one */
    uint64_t bytes;          /* of the body */
};

MUST_USE enum step step_send(struct exchange *exchange);
MUST_USE enum step step_relay(struct exchange *exchange);

/* These two are where the request's filters end. */
MUST_USE enum step sending_write_body(struct exchange *exchange, struct slice bytes);
void sending_write_end(struct exchange *exchange, struct fields trailers);
/* Sends as much of the held body as the origin has room for, and then the end if the client has sent that. */
void sending_write_held(struct exchange *exchange);

/* Makes it a request whose head has yet to be sent. */
void sending_start_over(struct exchange *exchange);
/* After a 101 or the opening of a tunnel, there is more to send. */
void sending_reopen(struct exchange *exchange);

/* Whether sending it twice would do no harm. */
bool sending_is_harmless(const struct exchange *exchange);
/* Whether it is harmless and has no body, so that keygate itself can send it again. */
bool sending_is_repeatable(const struct exchange *exchange);
