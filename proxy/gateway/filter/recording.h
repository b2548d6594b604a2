/* An exchange's recording: the request before the swap, and the response as its client got it. */
#pragma once

#include "gateway/exchange/exchange.h"

#include "keygate/http/coding.h"

#include <jansson.h>

struct recording {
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
void recording_start(struct exchange *exchange, bool is_blocked);
/* These do nothing without a recording. */
void recording_request_body(struct exchange *exchange, struct slice bytes);
void recording_response_head(struct exchange *exchange, const struct response *response);
void recording_response_body(struct exchange *exchange, struct slice bytes);
/* Whether a refusal should wait a moment more for the body. */
bool recording_awaits_body(const struct exchange *exchange);
void recording_discard(struct exchange *exchange);
/* Leaves the entry for the store. */
void recording_finish(struct exchange *exchange);

/* recording_har.c. The first makes `head`. */
json_t *har_response_head(const struct exchange *exchange, const struct response *response);
void har_write_entry(const struct exchange *exchange, struct buffer *out);
