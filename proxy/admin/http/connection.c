/*
 * One connection to the admin port or socket. A stranger gets one request and a fixed time, which progress
 * does not extend. A connection that has shown a token is counted apart, so that strangers cannot push it
 * out.
 */
#include "internal.h"

#include "keygate/http/h1_body.h"
#include "keygate/net/socket.h"
#include "keygate/net/stream.h"
#include "keygate/net/tls.h"
#include "keygate/os/clock.h"

#include <openssl/ssl.h>
#include <stdlib.h>

/* Each connection from a laptop's jail is a stranger for its first two round trips. */
enum { STRANGERS_MAX = 512, MEMBERS_MAX = 256, ADDRESS_SHARE = 8, REPLY_PIECE = 64 * 1024 };
#define STRANGER_TIME_MAX (10 * SECOND)
#define MEMBER_TIME (2 * MINUTE)

struct connection {
    struct link link;
    struct web *web;
    struct stream *stream;
    struct task advance;
    millis since, deadline;
    struct actor peer; /* on the socket */

    enum { READING_HEAD, AWAITING_KEYS, READING_BODY, CALLING, REPLYING, LINGERING } phase;
    struct h1_scanner scanner;
    struct h1_body framing;
    struct web_request request;
    struct buffer body, reply;
    struct web_call *call;   /* while it is CALLING */
    struct endpoint address; /* on the port */
};

static void connection_free(struct connection *connection)
{
    list_remove(&connection->link);
    task_cancel(&connection->advance);
    web_call_abandon(connection->call);
    buffer_free(&connection->body);
    buffer_free(&connection->reply);
    explicit_bzero(connection, sizeof *connection);
    free(connection);
}

static void connection_close(struct connection *connection)
{
    stream_close(connection->stream);
    connection_free(connection);
}

/*
 * The oldest makes room: refusing the newest would let a few idle sockets lock everyone out. An address that
 * has many gives up its own oldest, so that a flood from one pod does not push out the probes.
 */
static struct connection *first_to_go(const struct list *list, const struct connection *newest)
{
    struct connection *own_oldest = NULL;
    size_t own = 0;
    LIST_EACH(link, list) {
        struct connection *each = CONTAINER_OF(link, struct connection, link);
        if (ip_equal(&each->address.ip, &newest->address.ip) && own++ == 0)
            own_oldest = each;
    }
    return own > ADDRESS_SHARE ? own_oldest : CONTAINER_OF(list->first, struct connection, link);
}

static void enlist(struct connection *connection, struct list *list, size_t limit, millis time)
{
    list_append(list, &connection->link);
    connection->since = clock_steady();
    connection->deadline = connection->since + time;
    if (list->count > limit)
        connection_close(first_to_go(list, connection));
}

static void turn_away(struct connection *connection, struct http_error http_error)
{
    web_send_error(&connection->request, http_error, &connection->reply);
    connection->request.keep_alive = false;
    connection->phase = REPLYING;
}

static struct http_error http_error_for(struct refusal refusal)
{
    return refusal.code ? HTTP_ERROR(refusal_kind(refusal.code)->status, refusal.cause) : NO_HTTP_ERROR;
}

static struct http_error take_head(struct connection *connection, struct slice text)
{
    struct h1_request head;
    h1_parse_request(text, &head);
    connection->request.peer = endpoint_format(&connection->address);
    struct http_error http_error = head.parts.refusal.code
                                       ? http_error_for(head.parts.refusal)
                                       : web_screen(connection->web, &head.parts, &connection->request);
    if (http_error.status)
        return http_error;
    if (connection->request.local)
        enlist(connection, &connection->web->locals, SIZE_MAX, MEMBER_TIME);
    if (connection->request.has_token)
        enlist(connection, &connection->web->members, size_min(MEMBERS_MAX, socket_allowance() / 16),
               MEMBER_TIME);
    if (head.expects_continue)
        stream_write(connection->stream, SLICE("HTTP/1.1 100 Continue\r\n\r\n"));
    connection->request.keep_alive = head.keep_alive && !head.http10 &&
                                     connection->web->idle_allowance == 0 &&
                                     (connection->request.has_token || connection->request.local);
    connection->framing = h1_body_start(head.parts.length, head.parts.length == LENGTH_UNKNOWN);
    connection->body.cap = connection->request.body_max;
    connection->phase = READING_BODY;
    return NO_HTTP_ERROR;
}

static void read_head(struct connection *connection)
{
    struct slice input = stream_input(connection->stream);
    size_t len = 0;
    struct http_error http_error = http_error_for(h1_scan_request(&connection->scanner, input, &len));
    if (!http_error.status && len > 0) {
        http_error = take_head(connection, slice_head(input, len));
        if (http_error.status == AWAITS_KEYS.status) {
            connection->scanner = (struct h1_scanner){ 0 };
            connection->phase = AWAITING_KEYS;
            return;
        }
        stream_consume(connection->stream, len);
    }
    if (http_error.status)
        turn_away(connection, http_error);
}

static void schedule(void *owner)
{
    struct connection *connection = owner;
    loop_defer(&connection->web->loop, STAGE_NEXT_TURN, &connection->advance);
}

/* From now on it is a jail's connection: a worker serves it, and it counts against its sandbox's limits. */
static void pass_to_worker(struct connection *connection, const struct buffer *response,
                           struct passed_stream joined)
{
    joined.stream = connection->stream;
    joined.peer = connection->address;
    stream_write(joined.stream, buffer_slice(response));
    stream_leave(joined.stream);
    if (response->failed || !workers_pass(connection->web->control->workers, &joined)) {
        stream_abort(joined.stream);
        sandbox_release(joined.tag);
    }
    connection_free(connection);
}

static void on_answer(void *context, struct buffer *response, struct passed_stream joined)
{
    struct connection *connection = context;
    connection->call = NULL;
    if (joined.tag) {
        pass_to_worker(connection, response, joined);
        return;
    }
    struct buffer empty = connection->reply;
    connection->reply = *response;
    *response = empty;
    connection->phase = REPLYING;
    schedule(connection);
}

static void answer(struct connection *connection)
{
    connection->phase = CALLING;
    connection->call =
        web_call_start(connection->web, &connection->request, &connection->body, on_answer, connection);
    if (!connection->call)
        turn_away(connection, HTTP_ERROR(503, "out of memory"));
}

static void read_body(struct connection *connection)
{
    struct slice input = stream_input(connection->stream), rest = input;
    struct h1_piece piece;
    while ((piece = h1_body_next(&connection->framing, &rest)).kind == H1_PIECE_DATA)
        buffer_add(&connection->body, piece.bytes);
    stream_consume(connection->stream, input.len - rest.len);

    if (connection->body.is_over_cap) {
        turn_away(connection, HTTP_ERROR(413, "the body is too large"));
    } else if (connection->body.failed) {
        turn_away(connection, HTTP_ERROR(503, "out of memory"));
    } else if (piece.kind == H1_PIECE_ERROR) {
        turn_away(connection, http_error_for(piece.refusal));
    } else if (piece.kind == H1_PIECE_END) {
        answer(connection);
    }
}

static void write_reply(struct connection *connection)
{
    while (connection->reply.len > 0 && !stream_is_congested(connection->stream) &&
           !stream_output_failed(connection->stream)) {
        struct slice piece = slice_head(buffer_slice(&connection->reply), REPLY_PIECE);
        stream_write(connection->stream, piece);
        buffer_consume(&connection->reply, piece.len);
    }
    if (connection->reply.len > 0)
        return;
    buffer_free(&connection->reply);
    buffer_free(&connection->body);
    bool keep_alive = connection->request.keep_alive;
    connection->request = (struct web_request){ .method = "", .local = connection->request.local };
    connection->scanner = (struct h1_scanner){ 0 };
    connection->phase = keep_alive ? READING_HEAD : LINGERING;
    if (!keep_alive)
        stream_finish(connection->stream, true);
}

static bool is_over(const struct connection *connection)
{
    const struct stream *stream = connection->stream;
    return connection->reply.failed || stream_output_failed(stream) ||
           (stream_input_state(stream) != INPUT_OPEN && connection->phase != REPLYING &&
            connection->phase != CALLING && connection->phase != AWAITING_KEYS && stream_is_flushed(stream));
}

/* At most one request a turn. Sending its reply has this called again, for any that follows it. */
static void advance(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, advance);
    if (connection->phase == READING_HEAD)
        read_head(connection);
    if (connection->phase == READING_BODY)
        read_body(connection);
    if (connection->phase == REPLYING && !connection->reply.failed)
        write_reply(connection);
    if (is_over(connection))
        connection_close(connection);
}

struct port_settings {
    bool has_tls;
    SSL *ssl; /* a new one; NULL without TLS, or without memory */
    millis header_timeout;
};

static struct port_settings read_port_settings(const struct web *web)
{
    workers_lock(web->control->workers);
    struct port_settings settings = { web->tls != NULL, web->tls ? tls_accept_with(web->tls) : NULL,
                                      web->control->state.policy->settings.header_timeout };
    workers_unlock(web->control->workers);
    return settings;
}

void web_connection_open(struct web *web, enum web_entrance entrance, int fd, const struct endpoint *peer)
{
    struct stream *stream = stream_new(&web->loop, fd);
    if (!stream)
        return;
    struct port_settings port = entrance == WEB_PORT ? read_port_settings(web) : (struct port_settings){ 0 };
    SSL *ssl = port.ssl;
    struct connection *connection = ssl || !port.has_tls ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        SSL_free(ssl);
        stream_abort(stream);
        return;
    }
    *connection = (struct connection){
        .web = web,
        .stream = stream,
        .address = *peer,
        .advance.run = advance,
        .request.method = "",
        .body.sensitive = true,
        .reply = { .sensitive = true, .cap = WEB_RESPONSE_MAX },
    };
    stream_set_sensitive(stream);
    stream_observe(stream, schedule, connection);
    if (entrance == WEB_SOCKET) {
        connection->peer = view_peer(fd);
        connection->request.local = &connection->peer;
        enlist(connection, &web->locals, SIZE_MAX, MEMBER_TIME);
        return;
    }
    if (ssl)
        stream_start_tls(stream, ssl);
    enlist(connection, &web->strangers, size_min(STRANGERS_MAX, socket_allowance() / 8),
           millis_min(port.header_timeout, STRANGER_TIME_MAX));
}

/* It may have to wait again, if the keys that came were another issuer's. */
static void resume(const struct list *connections)
{
    LIST_EACH(link, connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (connection->phase == AWAITING_KEYS) {
            connection->phase = READING_HEAD;
            schedule(connection);
        }
    }
}

void web_connections_resume(struct web *web)
{
    resume(&web->strangers);
    resume(&web->members);
}

static void close_overdue(struct list *connections, millis now)
{
    LIST_EACH(link, connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        millis allowance = connection->phase == READING_HEAD ? connection->web->idle_allowance : 0;
        if (now >= connection->deadline || (allowance > 0 && now - connection->since >= allowance))
            connection_close(connection);
    }
}

void web_connections_close_overdue(struct web *web, millis now)
{
    close_overdue(&web->strangers, now);
    close_overdue(&web->members, now);
    close_overdue(&web->locals, now);
}
