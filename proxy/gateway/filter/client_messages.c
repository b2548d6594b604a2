/* Holds each message that a client sends on a WebSocket until it is whole, and has the other filters read it.
 */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/websocket.h"

struct client_messages {
    struct filter filter;
    struct websocket_reader reader;
    struct websocket_message *kept; /* by another filter; or NULL */
    struct buffer backlog;          /* input that the sandbox's turn did not reach */
};

static struct client_messages *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct client_messages, filter);
}

static bool applies(const struct exchange *exchange)
{
    return exchange->request->wants_websocket && filters_read_messages(exchange);
}

static bool offers_extensions(struct slice name)
{
    return slice_equal_nocase(name, SLICE("sec-websocket-extensions"));
}

static struct refusal edit_request(struct filter *filter, struct fields *fields)
{
    (void)filter;
    fields_remove(fields, offers_extensions);
    return NO_REFUSAL;
}

bool filter_message_is_control(const struct filter *filter)
{
    return of(filter_find(filter->exchange, FILTER_CLIENT_MESSAGES))->reader.frame.opcode >=
           WEBSOCKET_FIRST_CONTROL;
}

static enum step send_message(struct filter *filter, struct websocket_message *message)
{
    enum step next = filters_request_message(filter->exchange, &message->payload);
    of(filter)->kept = filters_are_paused(filter->exchange, FOR_REQUEST) ? message : NULL;
    if (next != STEP_WAIT || of(filter)->kept)
        return next;
    struct buffer header = { 0 };
    websocket_seal_message(message, &header);
    next = header.failed ? exchange_refuse(filter->exchange, OUT_OF_MEMORY)
                         : filter_pass_request_body(filter, buffer_slice(&header));
    if (next == STEP_WAIT && message->payload.len > 0)
        next = filter_pass_request_body(filter, buffer_slice(&message->payload));
    buffer_free(&header);
    buffer_free(&message->payload);
    return next;
}

static enum step read_messages(struct filter *filter, struct slice *input)
{
    struct exchange *exchange = filter->exchange;
    uint64_t most = gateway_settings(exchange->gateway)->max_inspect;
    enum step next = STEP_WAIT;
    do {
        struct websocket_message *message = of(filter)->kept;
        struct refusal refusal =
            message ? NO_REFUSAL : websocket_take_message(&of(filter)->reader, input, most, &message);
        if (refusal.code)
            return exchange_refuse(exchange, refusal);
        if (message)
            next = send_message(filter, message);
    } while (next == STEP_WAIT && !of(filter)->kept && input->len > 0 &&
             share_has_time(exchange->gateway->loop, exchange_share(exchange)));
    return next;
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    enum step next = read_messages(filter, &bytes);
    if (next != STEP_WAIT || bytes.len == 0)
        return next;
    buffer_add(&of(filter)->backlog, bytes);
    if (!of(filter)->kept)
        filter_pause(filter, FOR_REQUEST);
    return of(filter)->backlog.failed ? exchange_refuse(filter->exchange, OUT_OF_MEMORY) : STEP_WAIT;
}

static enum step resume(struct filter *filter)
{
    struct buffer backlog = of(filter)->backlog;
    of(filter)->backlog = (struct buffer){ 0 };
    enum step next = request_body(filter, buffer_slice(&backlog));
    buffer_free(&backlog);
    return next;
}

static size_t memory(const struct filter *filter)
{
    return websocket_reader_memory(&of(filter)->reader) + of(filter)->backlog.size;
}

static void free_filter(struct filter *filter)
{
    websocket_reader_free(&of(filter)->reader);
    buffer_free(&of(filter)->backlog);
}

DEFINE_FILTER(CLIENT_MESSAGES) = {
    .size = sizeof(struct client_messages),
    .applies = applies,
    .edit_request = edit_request,
    .request_body = request_body,
    .resume = resume,
    .memory = memory,
    .free = free_filter,
};
