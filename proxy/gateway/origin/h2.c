/* HTTP/2 towards an origin: many exchanges of one sandbox on one connection, which is pooled while it has
 * room. */
#include "gateway/h2/h2.h"
#include "upstream.h"

#include "keygate/base/recycle.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

/* Whatever the origin offers, so that one lost connection does not take too much with it. */
enum { STREAMS_MAX = 256 };
#define SUSPICIOUS_SILENCE (3 * SECOND)

struct upstream_h2 {
    struct origin_link link;
    struct h2 connection;
    struct gateway *gateway;
    struct task release;
    bool retiring;     /* it takes no more requests */
    bool discarded;    /* its socket has been reset */
    bool has_answered; /* any request */
    size_t requests;

    struct link orphan_link;
    uint64_t orphan_position; /* the furthest `position` of a request that is gone */
    millis orphaned;
};

struct sent {
    struct h2_stream stream;
    struct upstream side;
    struct task release;
    struct upstream_h2 *up;
    bool keyed, body_is_keyed, in_body;
    millis started;
    /* Up to here, the connection's output holds its key, or its end, on which the origin would act. Or 0. */
    uint64_t position;
};

static struct sent *of(const struct upstream *side)
{
    return CONTAINER_OF(side, struct sent, side);
}

static void free_sent(struct task *task)
{
    struct sent *sent = CONTAINER_OF(task, struct sent, release);
    h2_stream_free(&sent->stream);
    recycle_free(sent, sizeof *sent);
}

static bool is_queued(const struct upstream_h2 *up, uint64_t position)
{
    return position != 0 && !up->discarded && !stream_has_sent(up->connection.stream, position);
}

static void drop(struct sent *sent)
{
    struct upstream_h2 *up = sent->up;
    bool origin_has_it = sent->in_body && !sent->body_is_keyed;
    if (!origin_has_it && sent->position > up->orphan_position) {
        up->orphan_position = sent->position;
        if (!up->orphan_link.list) {
            up->orphaned = clock_steady();
            list_append(&up->gateway->orphaning, &up->orphan_link);
        }
    }
    h2_stream_release(&sent->stream, NGHTTP2_CANCEL);
    loop_defer(sent->up->gateway->loop, STAGE_FREE, &sent->release);
}

static void fail_with(struct sent *sent, struct refusal refusal, enum failure failure)
{
    drop(sent);
    exchange_upstream_failed(sent->side.exchange,
                             sent->up->connection.is_overdrawn ? TOO_MUCH_MEMORY : refusal, failure);
}

static void fail(struct sent *sent, const char *cause, enum failure failure)
{
    fail_with(sent, REFUSE(UPSTREAM_PROTOCOL, cause), failure);
}

static void fail_unanswered(struct sent *sent)
{
    const struct h2_stream *stream = &sent->stream;
    const struct h2 *connection = stream->connection;
    struct refusal of_tls =
        sent->up->discarded ? NO_REFUSAL : dial_late_tls_failure(connection->stream, !sent->up->has_answered);
    bool is_unprocessed = !stream->head_sent || stream->error_code == NGHTTP2_REFUSED_STREAM;
    /* An origin that rejects keygate's TLS would do so again. */
    if (of_tls.code == REFUSAL_UPSTREAM_TLS && !sent->up->has_answered)
        fail_with(sent, of_tls, FAILURE_MIDWAY);
    else
        fail_with(sent,
                  of_tls.code ? of_tls
                              : REFUSE(UPSTREAM_PROTOCOL, "the origin closed the stream without answering"),
                  is_unprocessed         ? FAILURE_UNPROCESSED
                  : connection->finished ? FAILURE_SILENT
                                         : FAILURE_MIDWAY);
}

static void read_head(struct sent *sent, struct h2_head *head)
{
    struct h2_stream *stream = &sent->stream;
    uint64_t status;
    sent->up->has_answered = true;
    if (stream->oversized || !slice_to_number(head->status, 999, &status)) {
        fail(sent, "the head of the origin's response is too large", FAILURE_MIDWAY);
        return;
    }
    bool never_has_body = status < 200 || status == 204,
         only_describes_body = stream->message.answers_head || status == 304;
    bool is_empty = stream->ended && stream->received == 0 && stream->whole_heads == 0;
    int64_t declared = h2_head_length(head);
    struct response response = {
        .status = (int)status,
        .reason = slice_of(status_reason((int)status)),
        .fields = head->fields,
        .length = never_has_body                     ? LENGTH_UNKNOWN
                  : is_empty && !only_describes_body ? 0
                                                     : declared,
        .has_body = !never_has_body && !only_describes_body && !is_empty,
        .length_is_implied = declared == LENGTH_UNKNOWN,
    };
    fields_remove_hop_by_hop(&response.fields);
    sent->in_body = status >= 200;
    exchange_response_head(sent->side.exchange, &response);
}

static void end_response(struct sent *sent)
{
    struct h2_head trailers;
    bool has_trailers = h2_take_head(&sent->stream, &trailers);
    if (has_trailers && sent->stream.oversized) {
        fail(sent, "the origin's trailers are too large", FAILURE_MIDWAY);
        return;
    }
    if (has_trailers)
        fields_remove_hop_by_hop(&trailers.fields);
    drop(sent);
    exchange_response_end(sent->side.exchange, has_trailers ? trailers.fields : (struct fields){ 0 });
}

static void pass_body(struct sent *sent)
{
    struct h2_stream *stream = &sent->stream;
    while (sent->side.exchange && exchange_wants_response_body(sent->side.exchange)) {
        if (stream->in.len > 0) {
            struct slice piece = slice_head(buffer_slice(&stream->in), BODY_PIECE);
            exchange_response_body(sent->side.exchange, piece);
            h2_stream_consume(stream, piece.len);
        } else if (stream->ended) {
            end_response(sent);
        } else if (stream->closed) {
            fail(sent, "the origin's response was cut short", FAILURE_MIDWAY);
        } else {
            return;
        }
    }
}

static void serve(struct h2_stream *stream)
{
    struct sent *sent = CONTAINER_OF(stream, struct sent, stream);
    struct h2_head head;
    if (sent->keyed && stream->sent_more &&
        (sent->position == 0 || sent->body_is_keyed || stream->end_sent) && !sent->up->discarded)
        sent->position = stream_output_position(stream->connection->stream);
    stream->sent_more = false;
    if (sent->side.exchange && sent->up->connection.is_overdrawn)
        fail(sent, NULL, FAILURE_MIDWAY); /* at once, though its client may not be reading */
    if (sent->side.exchange && stream->malformed)
        fail(sent, "the origin's response is malformed", FAILURE_MIDWAY);
    while (sent->side.exchange && !sent->in_body && h2_take_head(stream, &head))
        read_head(sent, &head);

    if (sent->side.exchange && sent->in_body)
        pass_body(sent);
    else if (sent->side.exchange && stream->closed)
        fail_unanswered(sent);
    if (sent->side.exchange && stream->out_state == OUT_OPEN)
        exchange_upstream_drained(sent->side.exchange);
}

static void send_head(struct upstream *side, const struct request *request)
{
    struct sent *sent = of(side);
    struct h2_fields list;
    list.count = 0;
    list.secret = request->keyed_text;
    h2_fields_add(&list, SLICE(":method"), request->method);
    h2_fields_add(&list, SLICE(":scheme"), SLICE("https"));
    h2_fields_add(&list, SLICE(":authority"), request->authority);
    h2_fields_add(&list, SLICE(":path"), request->target);
    h2_fields_add_all(&list, request->fields);
    if (request->accepts_trailers)
        h2_fields_add(&list, SLICE("te"), SLICE("trailers"));
    if (request->length != 0 || request->declares_length)
        h2_fields_add_length(&list, request->length);

    struct h2_stream *stream = &sent->stream;
    int32_t id = nghttp2_submit_request(stream->connection->session, NULL, list.items, list.count,
                                        request->length != 0 ? &h2_body_provider : NULL, stream);
    stream->message.answers_head = slice_equal(request->method, SLICE("HEAD"));
    /* A client certificate vouches for every byte. */
    sent->body_is_keyed = request->body_is_keyed || sent->up->link.pooled.key.certificate_id != 0;
    sent->keyed = request->keyed_text.len > 0 || sent->body_is_keyed;
    sent->started = clock_steady_roughly();
    stream->out_state = request->length != 0 ? OUT_OPEN : OUT_ENDS;
    stream->out.sensitive = request->body_is_keyed;
    stream->in.sensitive = stream->heads.sensitive = exchange_awaits_token(side->exchange);
    if (stream->in.sensitive)
        stream_set_sensitive(stream->connection->stream);
    stream->closed = id < 0;
    stream->id = id;
    sent->up->retiring |= id < 0;
    if (id < 0)
        h2_stream_wake(stream);
    h2_schedule(stream->connection);
}

static void send_body(struct upstream *side, struct slice bytes)
{
    h2_stream_write(&of(side)->stream, bytes);
}

static void send_end(struct upstream *side, struct fields trailers)
{
    h2_stream_end(&of(side)->stream, trailers);
}

static void discard_connection(struct upstream_h2 *up)
{
    stream_abort(up->connection.stream);
    up->discarded = true;
    pool_remove(&up->gateway->pool, &up->link.pooled);
    h2_give_up(&up->connection);
}

/* A key that is encrypted and waiting behind other streams' bytes cannot be taken back alone. */
static void cancel(struct upstream *side, bool discards_key)
{
    struct sent *sent = of(side);
    struct upstream_h2 *up = sent->up;
    if (discards_key && is_queued(up, sent->position))
        discard_connection(up);
    /* The connection may be dead, and the client's next try must not go to it. */
    up->retiring |= !discards_key && sent->started != 0 &&
                    clock_steady() - sent->started > SUSPICIOUS_SILENCE &&
                    up->connection.heard <= sent->started + SECOND && !sent->in_body;
    drop(sent);
}

void upstream_h2_discard_orphans(struct gateway *gateway, millis orphaned_before)
{
    LIST_EACH(link, &gateway->orphaning) {
        struct upstream_h2 *up = CONTAINER_OF(link, struct upstream_h2, orphan_link);
        bool queued = is_queued(up, up->orphan_position);
        if (queued && up->orphaned >= orphaned_before)
            continue;
        list_remove(link);
        if (queued)
            discard_connection(up);
    }
}

static void resume(struct upstream *side)
{
    h2_stream_wake(&of(side)->stream);
}

static bool is_congested(const struct upstream *side)
{
    return h2_stream_is_congested(&of(side)->stream) || of(side)->stream.closed;
}

static bool made_progress(struct upstream *side)
{
    return h2_stream_made_progress(&of(side)->stream);
}

static bool has_room(struct upstream_h2 *up)
{
    nghttp2_session *session = up->connection.session;
    up->retiring |= up->connection.finished || !nghttp2_session_check_request_allowed(session);
    return !up->retiring && up->connection.streams.count <
                                size_min(STREAMS_MAX, nghttp2_session_get_remote_settings(
                                                          session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
}

static struct upstream *take(struct origin_link *link, bool careful)
{
    static const struct upstream_ops ops = {
        .send_head = send_head,
        .send_body = send_body,
        .send_end = send_end,
        .cancel = cancel,
        .resume = resume,
        .is_congested = is_congested,
        .made_progress = made_progress,
    };
    struct upstream_h2 *up = CONTAINER_OF(link, struct upstream_h2, link);
    /* What an idle origin has sent, and the loop has not seen yet, is most likely its goodbye. */
    up->retiring |= careful && up->connection.streams.count == 0 && !stream_is_quiet(up->connection.stream);
    struct sent *sent = has_room(up) ? recycle_malloc(sizeof *sent) : NULL;
    h2_schedule(&up->connection);
    if (!sent) {
        pool_remove(&up->gateway->pool, &link->pooled);
        return NULL;
    }
    *sent = (struct sent){ .side = { .ops = &ops, .reused = up->requests++ > 0 },
                           .release.run = free_sent,
                           .up = up };
    h2_stream_attach(&sent->stream, &up->connection, -1);
    sent->stream.closed = true; /* until it is submitted */
    return &sent->side;
}

static void free_connection(struct task *task)
{
    struct upstream_h2 *up = CONTAINER_OF(task, struct upstream_h2, release);
    h2_destroy(&up->connection);
    free(up);
}

static void close_connection(struct upstream_h2 *up)
{
    pool_remove(&up->gateway->pool, &up->link.pooled);
    tasks_wake(up->gateway->loop, &up->link.waiting);
    task_cancel(&up->connection.work);
    list_remove(&up->orphan_link);
    if (is_queued(up, up->orphan_position))
        stream_abort(up->connection.stream);
    else if (!up->discarded)
        stream_close(up->connection.stream);
    loop_defer(up->gateway->loop, STAGE_FREE, &up->release);
}

/* An origin that allows no stream at all would otherwise be kept for good. */
static void settle(struct h2 *connection)
{
    struct upstream_h2 *up = CONTAINER_OF(connection, struct upstream_h2, connection);
    up->link.ready = connection->heard_settings;
    if (has_room(up))
        pool_put(&up->gateway->pool, &up->link.pooled);
    else
        pool_remove(&up->gateway->pool, &up->link.pooled);
    if (up->link.ready || !up->link.pooled.link.list)
        tasks_wake(up->gateway->loop, &up->link.waiting);
    if (connection->streams.count == 0 && !up->link.pooled.link.list)
        close_connection(up);
}

static void evict(struct pooled *pooled)
{
    struct upstream_h2 *up = CONTAINER_OF(pooled, struct upstream_h2, link.pooled);
    up->retiring = true;
    h2_schedule(&up->connection);
}

static void pump(void *owner)
{
    h2_receive(&((struct upstream_h2 *)owner)->connection);
}

struct upstream *upstream_h2_adopt(struct gateway *gateway, struct stream *stream, const struct pool_key *key)
{
    static const struct h2_side side = { NULL, serve, settle };
    struct upstream_h2 *up = malloc(sizeof *up);
    if (!up) {
        stream_close(stream);
        return NULL;
    }
    *up = (struct upstream_h2){
        .link = { .pooled = { .key = *key, .era = gateway->pool.era, .evict = evict },
                  .take = take,
                  .multiplexes = true },
        .gateway = gateway,
        .release.run = free_connection,
    };
    if (!h2_init(&up->connection, &side, gateway->loop, stream)) {
        close_connection(up);
        return NULL;
    }
    stream_observe(stream, pump, up);
    pool_put(&gateway->pool, &up->link.pooled);
    return take(&up->link, false);
}
