/* The response's way to the client, whether the origin wrote it or keygate did. */
#pragma once

#include "steps.h"

struct response_state {
    int status;             /* of the final head that the client was given; 0 before */
    unsigned interim_count; /* heads with a status of 1xx */
    uint64_t bytes;         /* of the body, unless that is a refusal */
    bool is_stalled;        /* the origin's side has been told to wait, and needs its `resume` */
    bool has_ended;         /* the client's side has been given all of it */
};

MUST_USE enum step step_deliver(struct exchange *exchange);

/* Checks a head from the origin, and passes it to the filters. */
MUST_USE enum step response_take_head(struct exchange *exchange, struct response *response);

/* These three are where the response's filters end. */
void response_write_head(struct exchange *exchange, const struct response *response);
void response_write_body(struct exchange *exchange, struct slice bytes);
void response_write_end(struct exchange *exchange, struct fields trailers);

/* Has the log and the metrics show this status, in place of the 200 that carried a refusal. */
void response_set_status(struct exchange *exchange, int status);

/* Whether another head will follow this one. */
static inline bool response_is_interim(const struct response *response)
{
    return response->status < 200 && response->status != 101;
}
