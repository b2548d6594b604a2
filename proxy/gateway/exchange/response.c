#include "response.h"

#include "exchange_internal.h"

enum { INTERIM_MAX = 16 };

/* An origin must not be able to pass its own answer off as keygate's. */
static bool is_ours_to_say(struct slice name)
{
    return slice_equal_nocase(name, SLICE("keygate-code"));
}

static enum step fail(struct exchange *exchange, const char *cause)
{
    return exchange_stop(exchange, REFUSE(UPSTREAM_PROTOCOL, cause), END_UPSTREAM_FAILED);
}

enum step response_take_head(struct exchange *exchange, struct response *response)
{
    progress_note(exchange);
    if (response->status == 401)
        keys_doubt(exchange);
    if (response->status == 101 && !(exchange->request->wants_websocket && response->is_websocket))
        return fail(exchange, "the origin switched protocols unasked");
    if (response->status < 200 && ++exchange->response.interim_count > INTERIM_MAX)
        return fail(exchange, "the origin sent too many interim responses");
    if (response->status == 100)
        return STEP_WAIT; /* the client's side says that itself, when the body is wanted */
    fields_remove(&response->fields, is_ours_to_say);
    return filters_response_head(exchange, response);
}

void exchange_response_head(struct exchange *exchange, struct response *response)
{
    exchange_go(exchange, response_take_head(exchange, response));
}

bool exchange_wants_response_body(struct exchange *exchange)
{
    const struct downstream *down = exchange->downstream;
    exchange->response.is_stalled =
        filters_are_paused(exchange, FOR_RESPONSE) || down->ops->is_congested(down);
    return !exchange->response.is_stalled;
}

void exchange_response_body(struct exchange *exchange, struct slice bytes)
{
    progress_note(exchange);
    exchange_go(exchange, filters_response_body(exchange, bytes));
}

void exchange_response_half_closed(struct exchange *exchange)
{
    exchange->downstream->ops->half_close(exchange->downstream);
}

void exchange_response_end(struct exchange *exchange, struct fields trailers)
{
    connection_detach(exchange);
    exchange_go(exchange, filters_response_end(exchange, trailers));
}

void exchange_downstream_drained(struct exchange *exchange)
{
    struct upstream *up = exchange->connection.upstream;
    if (exchange->progress.step == STEP_STREAM_ANSWER)
        exchange_go(exchange, answer_send_more(exchange));
    else if (up && exchange->response.is_stalled && exchange_wants_response_body(exchange))
        up->ops->resume(up);
}

void response_write_head(struct exchange *exchange, const struct response *response)
{
    enum refusal_code refusal = exchange->outcome.refusal.code;
    if (!response_is_interim(response))
        exchange->response.status = response->status;
    if (!refusal && (response->status == 101 || exchange->request->is_tunnel)) {
        body_reopen(exchange);
        sending_reopen(exchange);
    }
    exchange->downstream->ops->send_head(exchange->downstream, response, refusal);
}

void response_set_status(struct exchange *exchange, int status)
{
    exchange->response.status = status;
}

void response_write_body(struct exchange *exchange, struct slice bytes)
{
    if (bytes.len == 0)
        return;
    if (!exchange->outcome.refusal.code)
        exchange->response.bytes += bytes.len;
    exchange->downstream->ops->send_body(exchange->downstream, bytes);
}

void response_write_end(struct exchange *exchange, struct fields trailers)
{
    exchange->response.has_ended = true;
    exchange->downstream->ops->send_end(exchange->downstream, trailers);
}

enum step step_deliver(struct exchange *exchange)
{
    exchange_leave_origin(exchange);
    return STEP_WAIT;
}
