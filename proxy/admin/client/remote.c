#include "connection.h"

#include "keygate/admin/views.h"
#include "keygate/http/h1_body.h"

#include <stdio.h>

enum { MESSAGE_MAX = 1024 * 1024 * 1024 };
#define REPLY_PATIENCE (60 * SECOND)

bool remote_set_url(struct remote *remote, const char *url, struct error *error)
{
    struct slice rest = slice_of(url);
    bool tls;
    if (!scheme_take(&rest, &tls) || !origin_parse(slice_next(&rest, '/'), tls, &remote->origin) ||
        rest.len > 0)
        return FAIL(error,
                    "the server's URL must be https://HOST or https://HOST:PORT, with no login or path");
    if (!tls && !remote_is_loopback(remote))
        return FAIL(error,
                    "http:// would send the token in the clear, so it is only for loopback; use https://");
    struct buffer authority = { 0 };
    origin_write_authority(&remote->origin, &authority);
    snprintf(remote->url, sizeof remote->url, "%s://%s", scheme_name(tls), buffer_string(&authority));
    buffer_free(&authority);
    return true;
}

static bool is_visible(char c)
{
    return c > ' ' && c < 0x7f;
}

bool remote_set_token(struct remote *remote, struct slice token, struct error *error)
{
    return (token.len > 0 && slice_all(token, is_visible) &&
            slice_to_string(token, remote->token, sizeof remote->token)) ||
           FAIL(error, "the admin token must be the one word that `keygate token create` printed");
}

static bool write_request(struct stream *stream, const struct remote *remote, const struct admin_call *call)
{
    struct buffer body = { .sensitive = true, .cap = MESSAGE_MAX }, *out = stream_output(stream);
    if (call->input)
        view_dump(call->input, JSON_COMPACT, &body);
    stream_set_sensitive(stream);
    out->cap = MESSAGE_MAX;
    buffer_printf(out, "%s %s HTTP/1.1\r\nHost: ", call->method, call->path);
    origin_write_authority(&remote->origin, out);
    buffer_printf(out, "\r\nAuthorization: Bearer %s\r\nUser-Agent: keygate/" KEYGATE_VERSION "\r\n",
                  remote->token);
    if (call->input)
        buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n", body.len);
    buffer_add_text(out, "Connection: close\r\n\r\n");
    buffer_add(out, buffer_slice(&body));
    out->failed |= body.failed; /* so nothing is sent */
    buffer_free(&body);
    return !out->failed;
}

static bool read_head(struct admin_connection *connection, millis deadline, int *status,
                      struct h1_body *framing)
{
    struct h1_scanner scanner = { 0 };
    struct h1_response head;
    size_t len = 0;
    while (len == 0) {
        if (!admin_connection_wait(connection, deadline) ||
            h1_scan_head(&scanner, stream_input(connection->stream), &len).code)
            return false;
    }
    if (h1_parse_response(slice_head(stream_input(connection->stream), len), false, &head).code)
        return false;
    *status = head.response.status;
    *framing = h1_body_start(head.response.length, head.chunked);
    stream_consume(connection->stream, len);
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

static bool exchange(const struct remote *remote, const struct admin_call *call, int *status,
                     struct buffer *body, struct error *error)
{
    struct admin_connection connection;
    struct h1_body framing;
    bool ok = admin_connection_open(&connection, remote, error) &&
              (write_request(connection.stream, remote, call) || FAIL(error, "out of memory"));
    millis deadline = clock_steady() + REPLY_PATIENCE;
    if (ok && !(read_head(&connection, deadline, status, &framing) &&
                read_body(&connection, deadline, &framing, body)))
        ok = FAIL(error, "%s gave no whole answer%s, so the command may not have taken effect%s", remote->url,
                  clock_steady() >= deadline ? " in time" : "",
                  remote->origin.tls ? "" : "; if it has admin_cert, use https://");
    admin_connection_close(&connection);
    return ok;
}

/* The server's words for these two are meant for a program, and do not say who speaks. */
static void reword(const struct remote *remote, struct admin_reply *reply)
{
    const char *why = json_string_value(json_object_get(reply->body, "error"));
    if (reply->status == 401)
        json_object_set_new(
            reply->body, "error",
            json_sprintf("%s does not accept the admin token: it is wrong, expired or revoked", remote->url));
    else if (reply->status == 403)
        json_object_set_new(reply->body, "error",
                            json_sprintf("%s does not allow this: %s", remote->url, why));
}

bool remote_send(const struct remote *remote, const struct admin_call *call, struct admin_reply *reply,
                 struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = MESSAGE_MAX };
    int status = 0;
    bool ok = exchange(remote, call, &status, &text, error);
    json_t *body = ok ? view_parse(buffer_slice(&text), JSON_ALLOW_NUL, NULL) : NULL;
    buffer_free(&text);
    if (!ok)
        return false;
    if (!json_is_object(body) || (status != 200 && !json_is_string(json_object_get(body, "error")))) {
        json_decref(body);
        return FAIL(error,
                    "%s answered %d, but not as keygate's admin API does; is that the port of admin_listen?",
                    remote->url, status);
    }
    *reply = (struct admin_reply){ .status = status, .body = body };
    reword(remote, reply);
    return true;
}

bool remote_get(const struct remote *remote, const char *path, struct buffer *body, struct error *error)
{
    int status = 0;
    return exchange(remote, &(struct admin_call){ "GET", path, NULL, NULL }, &status, body, error) &&
           (status == 200 || FAIL(error, "%s%s answered %d", remote->url, path, status));
}
