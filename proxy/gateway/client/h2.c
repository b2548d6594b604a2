/* HTTP/2 towards a sandbox: an exchange for each stream. */
#include "gateway/h2/h2.h"
#include "client.h"

#include "keygate/base/recycle.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

/* A sandbox may have this many streams for each connection that its profile allows, and never too few for
 * one. */
enum { STREAMS_EACH_CONNECTION = 16, STREAMS_AT_LEAST = 128 };
enum {
    COURTESY_STREAMS = 128, /* past the limit, that are told why; the rest are reset */
    HEAD_BYTES_EACH_STREAM =
        4096, /* a larger head counts as more streams, since HPACK makes one cheap to send */
    UNSENT_SPARED = 16 * 1024,
};

struct client_h2 {
    struct h2 connection;
    struct client *client;
    struct task release;
    bool gave_notice, said_goodbye;
};

struct served {
    struct h2_stream stream;
    struct downstream side;
    struct task release;
    struct client *client;
    millis deadline; /* while no exchange keeps the time */
    unsigned weight; /* in the sandbox's count of streams */
    bool opened, body_read, owes_continue, response_ended;
};

static struct served *of(const struct downstream *side)
{
    return CONTAINER_OF(side, struct served, side);
}

static millis header_deadline(const struct client *client)
{
    return clock_steady_roughly() + gateway_settings(client->caller.gateway)->header_timeout;
}

static void free_served(struct task *task)
{
    struct served *served = CONTAINER_OF(task, struct served, release);
    h2_stream_free(&served->stream);
    recycle_free(served, sizeof *served);
}

static void drop(struct served *served, enum end end, uint32_t error_code)
{
    if (served->side.exchange)
        exchange_downstream_gone(served->side.exchange, end);
    load_remove_streams(&served->client->caller.sandbox->load, served->weight);
    h2_stream_release(&served->stream, error_code);
    loop_defer(served->client->caller.gateway->loop, STAGE_FREE, &served->release);
}

static void say_goodbye(struct client_h2 *h2)
{
    nghttp2_session *session = h2->connection.session;
    if (!h2->said_goodbye)
        nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(session),
                              NGHTTP2_NO_ERROR, NULL, 0);
    h2->said_goodbye = true;
    h2_schedule(&h2->connection);
}

/*
 * RFC 9113, section 6.8: a first GOAWAY that refuses no stream, so the client moves on and loses nothing. One
 * that has yet to send a request could take it for a failure.
 */
static void give_notice(struct client_h2 *h2)
{
    nghttp2_session *session = h2->connection.session;
    if (h2->gave_notice || h2->said_goodbye || nghttp2_session_get_last_proc_stream_id(session) == 0)
        return;
    h2->gave_notice = nghttp2_submit_shutdown_notice(session) == 0;
    h2_schedule(&h2->connection);
}

static void send_head(struct downstream *side, const struct response *response, enum refusal_code refusal)
{
    (void)refusal;
    struct h2_stream *stream = &of(side)->stream;
    nghttp2_session *session = stream->connection->session;
    struct h2_fields list;
    char status[] = { (char)('0' + response->status / 100), (char)('0' + response->status / 10 % 10),
                      (char)('0' + response->status % 10) };
    list.count = list.secret.len = 0;
    h2_fields_add(&list, SLICE(":status"), (struct slice){ status, sizeof status });
    h2_fields_add_all(&list, response->fields);
    h2_fields_add_length(&list, response->length_is_implied ? LENGTH_UNKNOWN : response->length);
    of(side)->owes_continue &= response->status < 200 && response->status != 100;

    if ((response->status < 200 ? nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, stream->id, NULL,
                                                         list.items, list.count, NULL)
                                : nghttp2_submit_response(session, stream->id, list.items, list.count,
                                                          response->has_body ? &h2_body_provider : NULL)) < 0)
        h2_give_up(stream->connection);
    h2_schedule(stream->connection);
}

static void send_body(struct downstream *side, struct slice bytes)
{
    h2_stream_write(&of(side)->stream, bytes);
}

static void send_end(struct downstream *side, struct fields trailers)
{
    of(side)->response_ended = true;
    h2_stream_end(&of(side)->stream, trailers);
    h2_stream_wake(&of(side)->stream);
}

static void abort_response(struct downstream *side, bool discard)
{
    struct served *served = of(side);
    served->response_ended = true;
    served->deadline = header_deadline(served->client);
    if (discard)
        drop(served, END_CUT, NGHTTP2_INTERNAL_ERROR);
    else
        h2_stream_fail(&served->stream);
}

static void resume(struct downstream *side)
{
    h2_stream_wake(&of(side)->stream);
}

static bool is_congested(const struct downstream *side)
{
    return h2_stream_is_congested(&of(side)->stream);
}

static bool made_progress(struct downstream *side)
{
    return h2_stream_made_progress(&of(side)->stream);
}

static struct h2_stream *accept_stream(struct h2 *connection)
{
    static const struct downstream_ops ops = {
        .send_head = send_head,
        .send_body = send_body,
        .send_end = send_end,
        .abort = abort_response,
        .resume = resume,
        .is_congested = is_congested,
        .made_progress = made_progress,
    };
    struct client *client = CONTAINER_OF(connection, struct client_h2, connection)->client;
    struct served *served = recycle_malloc(sizeof *served);
    if (!served)
        return NULL;
    *served = (struct served){
        .side.ops = &ops, .release.run = free_served, .client = client, .deadline = header_deadline(client)
    };
    return &served->stream;
}

static bool is_cookie(struct slice name)
{
    return slice_equal(name, SLICE("cookie"));
}

/* RFC 9113, section 8.2.3. */
static void join_cookies(struct fields *fields, struct buffer *joined)
{
    if (fields_count(*fields, SLICE("cookie")) < 2)
        return;
    for (size_t i = 0; i < fields->count; i++) {
        if (is_cookie(fields->items[i].name))
            buffer_printf(joined, "%s%.*s", joined->len > 0 ? "; " : "", SLICE_ARG(fields->items[i].value));
    }
    fields_remove(fields, is_cookie);
    fields->items[fields->count++] = (struct field){ SLICE("cookie"), buffer_slice(joined) };
}

static unsigned stream_limit(const struct caller *caller)
{
    unsigned limit =
        STREAMS_EACH_CONNECTION * sandbox_connection_limit(caller->gateway->state, caller->sandbox);
    return limit > STREAMS_AT_LEAST ? limit : STREAMS_AT_LEAST;
}

/* False if the sandbox is too far past its limit for the stream to be kept at all. */
static bool weigh(struct served *served)
{
    const struct caller *caller = &served->client->caller;
    if (served->weight > 0)
        return true;
    served->weight = 1 + (unsigned)(served->stream.heads.len / HEAD_BYTES_EACH_STREAM);
    return load_add_streams(&caller->sandbox->load, served->weight) < stream_limit(caller) + COURTESY_STREAMS;
}

/* What is well-formed HTTP/2, and yet cannot be served. */
static struct refusal check_head(const struct served *served, struct h2_head *head)
{
    const struct field *host = fields_find(head->fields, SLICE("host"));
    if (!host && head->authority.len > 0)
        head->fields.items[head->fields.count++] = (struct field){ SLICE("host"), head->authority };
    if (head->path.len > TARGET_MAX)
        return REFUSE(TARGET_TOO_LARGE, "the target is over 16 KiB");
    if (served->stream.oversized)
        return REFUSE(HEAD_TOO_LARGE, "the head is over 64 KiB or 200 fields");
    if (!slice_starts_with(head->path, SLICE("/")))
        return REFUSE(BAD_REQUEST, "the path does not start with /");
    if (!slice_equal_nocase(head->scheme, SLICE("https")) ||
        (host && head->authority.len > 0 && !slice_equal_nocase(host->value, head->authority)))
        return REFUSE(HOST_MISMATCH, ":scheme, :authority and Host do not name the origin that CONNECT did");

    const struct caller *caller = &served->client->caller;
    return caller->sandbox->load.streams > stream_limit(caller)
               ? REFUSE(OVERLOADED, "this sandbox has too many open streams")
               : NO_REFUSAL;
}

/* Some clients end a GET with an empty frame of its own. Until that comes, it would look like a GET with a
 * body. */
static bool awaits_empty_end(const struct h2_stream *stream)
{
    if (stream->ended || stream->received > 0)
        return false;
    struct h2_stream copy = *stream;
    struct h2_head head;
    return h2_take_head(&copy, &head) && h2_head_length(&head) == LENGTH_UNKNOWN &&
           (slice_equal(head.method, SLICE("GET")) || slice_equal(head.method, SLICE("HEAD")));
}

static void open_exchange(struct served *served)
{
    struct h2_stream *stream = &served->stream;
    struct h2_head head;
    if (awaits_empty_end(stream) || !h2_take_head(stream, &head))
        return;
    struct buffer cookies = { 0 };
    struct refusal refusal = check_head(served, &head);
    join_cookies(&head.fields, &cookies);
    int64_t length = h2_head_length(&head);
    if (length == LENGTH_UNKNOWN && stream->ended && stream->received == 0 && stream->whole_heads == 0)
        length = 0;
    served->opened = true;
    served->deadline = NEVER;
    served->body_read = length == 0;
    served->owes_continue =
        !served->body_read && fields_list_has(head.fields, SLICE("expect"), SLICE("100-continue"));

    struct request_parts parts = {
        .method = head.method,
        .target = slice_head(head.path, TARGET_MAX),
        .fields = head.fields,
        .length = length,
        .refusal = cookies.failed ? OUT_OF_MEMORY : refusal,
    };
    client_take_request(served->client, &parts, &served->side);
    buffer_free(&cookies);
    if (stream->heads.len == 0)
        buffer_free(&stream->heads);
    if (served->client->over_limit && served->client->h2)
        say_goodbye(served->client->h2);
}

static void pass_body(struct served *served)
{
    struct h2_stream *stream = &served->stream;
    while (served->side.exchange && !served->body_read &&
           exchange_wants_request_body(served->side.exchange)) {
        if (served->owes_continue)
            send_head(&served->side, &(struct response){ .status = 100, .length = LENGTH_UNKNOWN },
                      REFUSAL_NONE);
        struct h2_head trailers;
        if (stream->in.len > 0) {
            struct slice piece = slice_head(buffer_slice(&stream->in), BODY_PIECE);
            exchange_request_body(served->side.exchange, piece);
            h2_stream_consume(stream, piece.len);
        } else if (stream->ended) {
            bool has_trailers = h2_take_head(stream, &trailers);
            if (has_trailers)
                fields_remove_hop_by_hop(&trailers.fields);
            served->body_read = true;
            exchange_request_end(served->side.exchange,
                                 has_trailers ? trailers.fields : (struct fields){ 0 });
        } else {
            return;
        }
    }
}

static void serve(struct h2_stream *stream)
{
    struct served *served = CONTAINER_OF(stream, struct served, stream);
    if (!weigh(served))
        drop(served, END_CLIENT_CLOSED, NGHTTP2_REFUSED_STREAM);
    if (!served->opened && !stream->closed)
        open_exchange(served);
    if (served->side.exchange && served->response_ended && stream->end_sent) {
        exchange_delivered(served->side.exchange);
        served->deadline = header_deadline(served->client);
    }
    if (!stream->link.list)
        return;
    if (stream->closed || (served->opened && !served->side.exchange && !served->response_ended)) {
        drop(served, END_CLIENT_CLOSED, NGHTTP2_INTERNAL_ERROR);
    } else if (served->response_ended) {
        /* A reset would be allowed here, but some clients then lose the response. */
        h2_stream_consume(stream, stream->in.len);
    } else if (served->opened) {
        pass_body(served);
        if (served->side.exchange)
            exchange_downstream_drained(served->side.exchange);
    }
}

/* Only a stream starts the idle time afresh. Pings do not keep a connection. */
static void settle(struct h2 *connection)
{
    struct client *client = CONTAINER_OF(connection, struct client_h2, connection)->client;
    if (!client->h2)
        return;
    if (connection->finished && stream_has_left(client->stream)) {
        client_finish(client, true);
    } else if (connection->finished) {
        /* Until its queue is empty, a revocation can still discard it. */
        if (client->idle || client->deadline == NEVER)
            client_expect_request(client, true);
    } else if (connection->streams.count > 0) {
        client->idle = false;
        client->deadline = NEVER;
    } else if (!client->idle) {
        client_expect_request(client, false);
    }
}

bool client_h2_start(struct client *client)
{
    static const struct h2_side side = { accept_stream, serve, settle };
    client->h2 = calloc(1, sizeof *client->h2);
    if (!client->h2)
        return false;
    client->h2->client = client;
    return h2_init(&client->h2->connection, &side, client->caller.gateway->loop, client->stream);
}

void client_h2_pump(struct client *client)
{
    h2_receive(&client->h2->connection);
}

void client_h2_tick(struct client *client, millis now)
{
    if (client->h2->connection.finished && stream_made_progress(client->stream))
        client_expect_request(client, true);
    const struct state *state = client->caller.gateway->state;
    if ((state->draining && !state->has_successor) || now >= client->deadline ||
        client_is_dismissed(client, now))
        say_goodbye(client->h2);
    else if (state->draining || state->is_retired)
        give_notice(client->h2);
    LIST_EACH(link, &client->h2->connection.streams) {
        struct served *served = CONTAINER_OF(link, struct served, stream.link);
        if (now >= served->deadline)
            drop(served, END_TIMEOUT, served->stream.end_sent ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
    }
}

bool client_h2_has_backlog(struct client *client)
{
    uint64_t end = stream_output_position(client->stream);
    return end > UNSENT_SPARED && !stream_has_sent(client->stream, end - UNSENT_SPARED);
}

static void free_h2(struct task *task)
{
    struct client_h2 *h2 = CONTAINER_OF(task, struct client_h2, release);
    h2_destroy(&h2->connection);
    free(h2);
}

void client_h2_stop(struct client *client, enum end end)
{
    struct client_h2 *h2 = client->h2;
    if (!h2)
        return;
    h2->connection.finished = true;
    LIST_EACH(link, &h2->connection.streams)
        drop(CONTAINER_OF(link, struct served, stream.link), end, NGHTTP2_CANCEL);
    task_cancel(&h2->connection.work);
    h2->release.run = free_h2;
    loop_defer(client->caller.gateway->loop, STAGE_FREE, &h2->release);
    client->h2 = NULL;
}
