/* An exchange's recording: the request before the swap, and the response as its client got it. */
#pragma once

#include "filter.h"

#include "keygate/http/coding.h"

#include <jansson.h>

struct recording {
    struct filter filter;
    size_t body_max, memory_max;
    size_t reserved; /* of its sandbox's memory for recordings */
    millis started, started_steady;
    struct track {
        struct buffer bytes;
        uint64_t size; /* of all that passed */
        enum coding coding;
    } request, response;
    json_t *head;      /* of the response, or NULL */
    bool is_websocket; /* its messages are not recorded */
};

/* If the profile records such a request. All of its body so far must still be held. */
void recording_start(struct exchange *exchange, bool is_blocked);
/* Whether a refusal should wait a moment more for the body. */
bool recording_awaits_body(const struct exchange *exchange);
/* Drops the exchange's recording, if it has one. */
void recording_discard(struct exchange *exchange);

/* The response's head as HAR has it, for `head`. */
json_t *har_response_head(const struct exchange *exchange, const struct response *response);
void har_write_entry(const struct exchange *exchange, struct buffer *out);
