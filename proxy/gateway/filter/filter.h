/*
 * Filters are the stages through which a request and its response pass. They stand in a row between the
 * client and the origin: the request goes down the row, and the response comes back up it. Each filter does
 * its work on a head, a piece of body or an end, and calls filter_pass_*() with whatever should go on.
 *
 * To add one, write a file that ends with DEFINE_FILTER, and give it a row in FILTERS. id_learner.c is a
 * short example for responses, and body_limit.c for requests.
 */
#pragma once

#include "gateway/exchange/steps.h"

/*
 * From the client's side to the origin's. A filter above RESPONSE_SCRUB sees responses with their keys
 * masked, so a new one belongs there unless it must see keys.
 */
#define FILTERS(X)     \
    X(RECORDING)       \
    X(TOOL_LIST)       \
    X(FIELD_MASK)      \
    X(ID_LEARNER)      \
    X(USAGE)           \
    X(PAGE_LINKS)      \
    X(RESPONSE_SCRUB)  \
    X(CAPTURE)         \
    X(BODY_LIMIT)      \
    X(REQUEST_SCAN)    \
    X(MESSAGE_KEYS)    \
    X(CLIENT_MESSAGES) \
    X(TUNNEL_HELLO)    \
    X(CHUNK_SIGNING)

enum filter_id {
#define X(id) FILTER_##id,
    FILTERS(X)
#undef X
        FILTER_COUNT
};

enum direction { FOR_REQUEST, FOR_RESPONSE, DIRECTIONS };

/* One filter of one exchange. It is the first member of the filter's own struct, the rest of which starts
 * zeroed. */
struct filter {
    struct exchange *exchange;
    enum filter_id id;
    bool is_idle; /* a filter sets this to be passed by from now on */
};

/*
 * Give `size`, and `applies` unless filter_add() starts the filter. Where a function is NULL, the filter is
 * passed by. Those that return a step give what filter_pass_*() gave them, or STEP_WAIT if they pass nothing
 * on, or the result of exchange_stop().
 */
struct filter_kind {
    size_t size; /* of the struct that starts with a `struct filter` */
    /*
     * Whether an exchange needs it. This is asked before the request is sent, and again when the response's
     * head gets here, since a reload may come between. If it is NULL, only filter_add() starts the filter.
     */
    bool (*applies)(const struct exchange *exchange);
    bool needs_plain_response; /* the origin is asked not to compress, though it may do so anyway */
    bool sees_interim_heads;   /* those with a status of 1xx, other than 101 */
    bool is_observer;          /* it also sees keygate's own answers, and a body that is discarded */

    /*
     * Looks at the head and the held part of the body, before anything is logged or sent. It is called again
     * each time that the request is decided. The held part does not come to `request_body` afterwards.
     */
    enum step (*check_request)(struct filter *filter);
    /* Edits the head that the origin gets. Whatever it puts there must last until the response's head. */
    struct refusal (*edit_request)(struct filter *filter, struct fields *fields);
    enum step (*request_body)(struct filter *filter, struct slice bytes);
    enum step (*request_end)(struct filter *filter, struct fields trailers);
    /* Looks at, or edits, a whole message that the client sends on a WebSocket. It passes nothing on itself.
     */
    enum step (*request_message)(struct filter *filter, struct buffer *message);

    enum step (*response_head)(struct filter *filter, struct response *response);
    enum step (*response_body)(struct filter *filter, struct slice bytes);
    enum step (*response_end)(struct filter *filter, struct fields trailers);

    /* Goes on with a piece of body after filter_pause(). */
    enum step (*resume)(struct filter *filter);
    /* Called four times a second, while bodies are relayed. */
    enum step (*tick)(struct filter *filter, millis now);
    /* A key has been added or replaced, or the policy reloaded, while the origin has the request. */
    struct refusal (*follow_keys)(struct filter *filter);
    /* The exchange has ended, and is about to be logged. */
    void (*finish)(struct filter *filter);
    /* Adds its members to the `response` line of the log. */
    void (*log)(const struct filter *filter, struct buffer *line);
    /* The exchange has ended, and has been logged. */
    void (*close)(struct filter *filter);
    /* The bytes that it holds beyond `size`. */
    size_t (*memory)(const struct filter *filter);
    /* Frees those. */
    void (*free)(struct filter *filter);
};

#define X(id) extern const struct filter_kind filter_kind_##id;
FILTERS(X)
#undef X

/* A filter's file ends with `DEFINE_FILTER(ID) = { ... };`, which does not compile unless ID has a row. */
#define DEFINE_FILTER(id)                                       \
    _Static_assert(FILTER_##id < FILTER_COUNT, "it has a row"); \
    const struct filter_kind filter_kind_##id

/* For a filter. Each hands something to the next filter or, after the last, to the origin or the client. */
MUST_USE enum step filter_pass_request_body(struct filter *filter, struct slice bytes);
MUST_USE enum step filter_pass_request_end(struct filter *filter, struct fields trailers);
MUST_USE enum step filter_pass_response_head(struct filter *filter, struct response *response);
MUST_USE enum step filter_pass_response_body(struct filter *filter, struct slice bytes);
MUST_USE enum step filter_pass_response_end(struct filter *filter, struct fields trailers);

/*
 * For a filter that has used up its sandbox's turn. No more of that body comes until its `resume` has run, in
 * a later turn. From `check_request`, it has the request decided again in a later turn instead.
 */
void filter_pause(struct filter *filter, enum direction direction);

/*
 * For `request_message`, which is then called again with the same message: in a later turn or, with
 * `until_woken`, once the control thread has woken the worker.
 */
void filter_keep_message(struct filter *filter, bool until_woken);

/* For `request_message`: whether it has the payload of a ping, a pong or a close. */
bool filter_message_is_control(const struct filter *filter);

/* For `edit_request`: does what `needs_plain_response` does. */
void filter_offer_no_coding(struct fields fields);

/* For a filter that cannot pass a response on: stops the exchange as the origin's failure. */
MUST_USE enum step filter_withhold(struct filter *filter, struct refusal refusal);

/* The exchange's filter of that kind, or NULL. */
void *filter_find(const struct exchange *exchange, enum filter_id id);
/* Starts one that the exchange does not have. NULL if there is no memory. */
MUST_USE void *filter_add(struct exchange *exchange, enum filter_id id);
/* Frees it, if the exchange has one. */
void filter_remove(struct exchange *exchange, enum filter_id id);

/* The rest is for the exchange. */

struct filters {
    struct filter *each[FILTER_COUNT]; /* NULL for those that it does not have */
    uint32_t started;                  /* a bit for each that it has */
    struct filter_pause {
        struct task task;
        struct filter *filter;
        enum direction direction;
    } pauses[DIRECTIONS];
    size_t has_message; /* the place of the filter that has kept a message, or 0 */
    bool are_bypassed;  /* keygate answers, so only observers are called */
};

/* Each of these calls the filters' functions of the same name, and starts those that apply as it needs them.
 */
MUST_USE enum step filters_check_request(struct exchange *exchange);
MUST_USE struct refusal filters_edit_request(struct exchange *exchange, struct fields *fields);
MUST_USE enum step filters_request_body(struct exchange *exchange, struct slice bytes);
MUST_USE enum step filters_request_end(struct exchange *exchange, struct fields trailers);
MUST_USE enum step filters_request_message(struct exchange *exchange, struct buffer *message);
MUST_USE enum step filters_response_head(struct exchange *exchange, struct response *response);
MUST_USE enum step filters_response_body(struct exchange *exchange, struct slice bytes);
MUST_USE enum step filters_response_end(struct exchange *exchange, struct fields trailers);
MUST_USE enum step filters_tick(struct exchange *exchange, millis now);
MUST_USE struct refusal filters_follow_keys(struct exchange *exchange);
void filters_finish(struct exchange *exchange);
void filters_log(const struct exchange *exchange, struct buffer *line);
void filters_close(struct exchange *exchange);
size_t filters_memory(const struct exchange *exchange);
void filters_free(struct exchange *exchange);

/* Whether a filter that has `request_message` applies. */
bool filters_read_messages(const struct exchange *exchange);
bool filters_are_paused(const struct exchange *exchange, enum direction direction);
void filters_cancel_pauses(struct exchange *exchange);
/* From now on nothing goes to the origin or comes from it. */
void filters_bypass(struct exchange *exchange);
