/* An exchange's recording: the request before the swap, and the response as its client got it. */
#pragma once

#include "gateway/exchange/exchange.h"

#include "keygate/http/coding.h"

#include <jansson.h>

struct tape {
    size_t body_max, memory_max;
    size_t reserved; /* of its sandbox's memory for recordings */
    millis started, started_steady;
    struct track {
        struct buffer bytes;
        uint64_t size; /* of all that passed */
        enum coding coding;
    } request, response;
    json_t *head; /* of the response, or NULL */
};

/* If the profile records such a request. All of its body so far must still be held. */
void tape_start(struct exchange *exchange, bool is_blocked);
/* These do nothing without a tape. */
void tape_request_body(struct exchange *exchange, struct slice bytes);
void tape_response_head(struct exchange *exchange, const struct response *response);
void tape_response_body(struct exchange *exchange, struct slice bytes);
/* Whether a refusal should wait a moment more for the body. */
bool tape_awaits_body(const struct exchange *exchange);
void tape_discard(struct exchange *exchange);
/* Leaves the entry for the store. */
void tape_finish(struct exchange *exchange);

/* tape_har.c. The first makes `head`. */
json_t *har_response_head(const struct exchange *exchange, const struct response *response);
void har_write_entry(const struct exchange *exchange, struct buffer *out);
