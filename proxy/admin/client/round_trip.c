#include "round_trip.h"

#include "keygate/admin/views.h"
#include "keygate/http/h1_body.h"

#define REPLY_PATIENCE (60 * SECOND)

static bool write_request(struct admin_connection *connection, const struct admin_call *call,
                          struct error *error)
{
    const struct remote *remote = connection->remote;
    struct buffer body = { .sensitive = true, .cap = ADMIN_MESSAGE_MAX };
    struct buffer *out = stream_output(connection->stream);
    if (call->input)
        view_dump(call->input, JSON_COMPACT, &body);
    stream_set_sensitive(connection->stream);
    out->cap = ADMIN_MESSAGE_MAX;
    buffer_printf(out, "%s %s HTTP/1.1\r\nHost: ", call->method, call->path);
    if (remote)
        origin_write_authority(&remote->origin, out);
    else
        buffer_add_text(out, "localhost");
    buffer_add_text(out, "\r\nUser-Agent: keygate/" KEYGATE_VERSION "\r\n");
    bool ok = !remote || remote_write_credentials(remote, out, error);
    if (call->input)
        buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n", body.len);
    buffer_add_text(out, "Connection: close\r\n\r\n");
    buffer_add(out, buffer_slice(&body));
    out->failed |= body.failed || !ok; /* so nothing is sent */
    buffer_free(&body);
    return ok && (!out->failed || FAIL(error, "out of memory"));
}

static bool read_head(struct admin_connection *connection, millis deadline, int *status,
                      struct h1_body *framing)
{
    struct h1_response head;
    enum parsed parsed = PARSED_NEEDS_MORE;
    while (parsed == PARSED_NEEDS_MORE && admin_connection_wait(connection, deadline)) {
        struct slice input = stream_input(connection->stream), rest = input;
        parsed = h1_take_response_head(&rest, &head);
        stream_consume(connection->stream, input.len - rest.len);
    }
    if (parsed != PARSED_DONE)
        return false;
    *status = head.response.status;
    *framing = h1_body_start(head.response.length, head.chunked);
    return true;
}

static bool read_body(struct admin_connection *connection, millis deadline, struct h1_body *framing,
                      struct buffer *body)
{
    do {
        struct slice input = stream_input(connection->stream), rest = input;
        struct h1_piece piece;
        while ((piece = h1_body_next(framing, &rest)).kind == H1_PIECE_DATA)
            buffer_add(body, piece.bytes);
        stream_consume(connection->stream, input.len - rest.len);
        if (piece.kind != H1_PIECE_NONE || body->failed)
            return piece.kind == H1_PIECE_END && !body->failed;
    } while (admin_connection_wait(connection, deadline));
    return framing->state == H1_UNTIL_CLOSE && stream_input_state(connection->stream) == INPUT_ENDED;
}

bool admin_read_response(struct admin_connection *connection, millis deadline, int *status,
                         struct buffer *body)
{
    struct h1_body framing;
    return read_head(connection, deadline, status, &framing) &&
           read_body(connection, deadline, &framing, body);
}

bool admin_round_trip(struct admin_connection *connection, const struct admin_call *call, int *status,
                      struct buffer *body, struct error *error)
{
    const struct remote *remote = connection->remote;
    if (!write_request(connection, call, error))
        return false;
    struct remote_limits limits = remote ? remote->limits : (struct remote_limits){ 0 };
    millis deadline = clock_steady() + (limits.patience ? limits.patience : REPLY_PATIENCE);
    if (limits.answer_max)
        body->cap = limits.answer_max;
    if (admin_read_response(connection, deadline, status, body))
        return true;
    if (!remote)
        return FAIL(error, NO_LOCAL_ANSWER);
    return FAIL(error, "%s gave no whole answer%s, so the command may not have taken effect%s", remote->url,
                clock_steady() >= deadline ? " in time" : "",
                remote->origin.tls ? "" : "; if it has admin_cert, use https://");
}
