/* What a request to a model provider asks for, as far as a budget must know before it is sent. */
#pragma once

#include "keygate/http/request.h"
#include "keygate/inspect/usage.h"

struct inspection;

struct model_call {
    bool is_read;
    const char *uncountable; /* why its cost cannot be known, as a refusal's cause; or NULL */
    char model[MODEL_SIZE];  /* or empty */
    uint64_t bytes;          /* of its body, decompressed */
    uint64_t max_output;     /* of each answer; 0 if it sets none */
    uint64_t copies;
    bool has_output, has_hidden_input, is_streamed, is_surcharged;
    bool starts_call;    /* for a WebSocket's message */
    bool starts_session; /* it only names the model, which answers unasked from then on */
};

/* Whether the request could cost anything, going by its method and path. */
bool model_call_may_cost(const struct usage_formats *formats, struct inspection *body);
/* Reads the head alone. */
void model_call_read_head(const struct usage_formats *formats, const struct request *request,
                          struct model_call *call);
/* Reads the head and the body into `body->model_call`, unless that has been done. False if more of the body
 * must come first. */
MUST_USE bool model_call_read(const struct usage_formats *formats, struct inspection *body);
/* Reads a message that the client sends on the WebSocket that `request` opened. */
void model_call_read_message(const struct usage_formats *formats, const struct request *request,
                             struct slice message, struct model_call *call);
