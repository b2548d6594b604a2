/*
 * One request and its response, from the decision to the log's last line. An exchange knows no protocol: it
 * talks to a downstream (the client's side) and an upstream (the origin's) in heads, body pieces and ends.
 *
 * Bodies are pulled. A side asks exchange_wants_*() before each piece, and otherwise keeps it until its
 * `resume`. Any call into an exchange may end it, which sets the side's `exchange` to NULL; its memory lasts
 * until the end of the turn. No operation of a side calls back into the exchange.
 */
#pragma once

#include "gateway/worker.h"

struct exchange;

/* How an origin failed: after it may have acted, with no byte of response, or saying that it did nothing. */
enum failure { FAILURE_MIDWAY, FAILURE_SILENT, FAILURE_UNPROCESSED };

/* The most that a side with buffers of its own passes on at once. */
enum { BODY_PIECE = 64 * 1024 };

struct downstream {
    const struct downstream_ops *ops;
    struct exchange *exchange;
};

struct downstream_ops {
    /* Any interim heads, then the final one. `refusal` is set if keygate wrote it. */
    void (*send_head)(struct downstream *side, const struct response *response, enum refusal_code refusal);
    void (*send_body)(struct downstream *side, struct slice bytes);
    /* The side calls exchange_delivered() once all has left. */
    void (*send_end)(struct downstream *side, struct fields trailers);
    /* Ends a response so that the client sees a failure: at once, or after what it was already given. */
    void (*abort)(struct downstream *side, bool discard);
    void (*resume)(struct downstream *side);
    bool (*is_congested)(const struct downstream *side);
    bool (*made_progress)(struct downstream *side);
    /* A tunnel's only: the origin will send no more, but still listens. */
    void (*half_close)(struct downstream *side);
};

struct upstream {
    const struct upstream_ops *ops;
    struct exchange *exchange;
    bool reused;
};

struct upstream_ops {
    /* A request whose length is 0 ends with its head. */
    void (*send_head)(struct upstream *side, const struct request *request);
    void (*send_body)(struct upstream *side, struct slice bytes);
    void (*send_end)(struct upstream *side, struct fields trailers);
    /* Gives the request up, and discards what has not been sent: if `discards_key`, at any cost to others. */
    void (*cancel)(struct upstream *side, bool discards_key);
    void (*resume)(struct upstream *side);
    bool (*is_congested)(const struct upstream *side);
    bool (*made_progress)(struct upstream *side);
};

/* Who sent a request. It outlives the exchange. */
struct caller {
    struct gateway *gateway;
    struct sandbox *sandbox; /* NULL only if the request has a refusal */
    struct ip_text address;
    const struct own_request *own_request; /* if the control thread sends it, and no client */
};

static inline bool caller_is_keygate(const struct caller *caller)
{
    return caller->own_request && caller->sandbox == caller->gateway->state->own;
}

static inline bool caller_calls_provider(const struct caller *caller)
{
    return caller->own_request && caller->own_request->credential[0];
}

/* Takes over `request`, and sets `side->exchange`. `quiet` keeps a refusal out of the log. */
MUST_USE bool exchange_open(const struct caller *caller, struct request *request, struct downstream *side,
                            bool quiet);

/* From the downstream. After a 101 it may hand the exchange to another side, from inside `send_head`. */
void exchange_move(struct exchange *exchange, struct downstream *side);
bool exchange_waits_for_person(const struct exchange *exchange);
bool exchange_wants_request_body(struct exchange *exchange);
void exchange_request_body(struct exchange *exchange, struct slice bytes);
void exchange_request_end(struct exchange *exchange, struct fields trailers);
void exchange_request_malformed(struct exchange *exchange, struct refusal refusal);
void exchange_downstream_drained(struct exchange *exchange);
void exchange_delivered(struct exchange *exchange);
void exchange_downstream_gone(struct exchange *exchange, enum end end);

/* Whether the response may bring a new token, so that whatever receives it must be wiped. */
bool exchange_awaits_token(const struct exchange *exchange);

/* From the upstream. After the last two, the exchange has let go of it. */
void exchange_response_head(struct exchange *exchange, struct response *response);
bool exchange_wants_response_body(struct exchange *exchange);
void exchange_response_body(struct exchange *exchange, struct slice bytes);
void exchange_response_half_closed(struct exchange *exchange);
void exchange_upstream_drained(struct exchange *exchange);
void exchange_response_end(struct exchange *exchange, struct fields trailers);
void exchange_upstream_failed(struct exchange *exchange, struct refusal refusal, enum failure failure);

/* Cuts the worker's exchanges that may not go on, and says how many. After a reload, decides each afresh. */
size_t exchanges_review(struct gateway *gateway, bool reloaded, bool keys_changed);
/* Ends those that have made no progress for too long. */
void exchanges_tick(struct gateway *gateway, millis now);

/* Logs a connection that was refused before it held any request. */
void log_refused_connection(const struct caller *caller, const struct origin *origin, struct refusal refusal);
