/* HTTP/1.1 towards an origin: one request at a time, and the pool in between. */
#include "gateway/h1_side.h"
#include "upstream.h"

#include <stdlib.h>

struct upstream_h1 {
    struct upstream side;
    struct gateway *gateway;
    struct stream *stream; /* NULL once closed */
    struct origin_link link;
    struct task pump, release;

    struct progress {
        bool asked_head, sends_chunks, request_ended;
        bool heard, in_body, keep_alive;
        bool is_tunnel, half_closed;
        bool relays; /* a tunnel or a WebSocket: bare bytes both ways */
        struct h1_scanner scanner;
        struct h1_body body;
    } now;
};

static struct upstream_h1 *of(const struct upstream *side)
{
    return CONTAINER_OF(side, struct upstream_h1, side);
}

static void release(struct task *task)
{
    free(CONTAINER_OF(task, struct upstream_h1, release));
}

static void close_connection(struct upstream_h1 *up, bool orderly)
{
    pool_remove(&up->gateway->pool, &up->link.pooled);
    if (orderly)
        stream_close(up->stream);
    else
        stream_abort(up->stream);
    up->stream = NULL;
    task_cancel(&up->pump);
    loop_defer(up->gateway->loop, STAGE_FREE, &up->release);
}

static void evict(struct pooled *pooled)
{
    close_connection(CONTAINER_OF(pooled, struct upstream_h1, link.pooled), true);
}

static void fail(struct upstream_h1 *up, const char *cause)
{
    struct refusal of_tls = up->now.heard ? NO_REFUSAL : dial_late_tls_failure(up->stream, !up->side.reused);
    close_connection(up, false);
    exchange_upstream_failed(up->side.exchange, of_tls.code ? of_tls : REFUSE(UPSTREAM_PROTOCOL, cause),
                             up->now.heard ? FAILURE_MIDWAY : FAILURE_SILENT);
}

/* Looking ahead lets a response that is bad from the start be a 502, and not a broken 200. */
static bool body_starts_well(struct h1_body body, struct slice input)
{
    struct h1_piece piece;
    do
        piece = h1_body_next(&body, &input);
    while (piece.kind == H1_PIECE_DATA);
    return piece.kind != H1_PIECE_ERROR;
}

/* Each reader returns whether there may be more to read now. */
static bool read_head(struct upstream_h1 *up)
{
    struct slice input = stream_input(up->stream);
    struct h1_response parsed;
    size_t len;
    up->now.heard |= input.len > 0;
    bool malformed = h1_scan_head(&up->now.scanner, input, &len).code != REFUSAL_NONE;
    if (!malformed && len == 0) {
        if (stream_input_state(up->stream) != INPUT_OPEN)
            fail(up, "the origin closed the connection without answering");
        return false;
    }
    if (malformed || h1_parse_response(slice_head(input, len), up->now.asked_head, &parsed).code) {
        fail(up, "the origin's response is malformed or too large");
        return false;
    }

    bool has_body = parsed.response.has_body;
    up->now.scanner = (struct h1_scanner){ 0 };
    up->now.relays = parsed.response.status == 101;
    up->now.request_ended &= !up->now.relays;
    up->now.in_body = parsed.response.status >= 200 || up->now.relays;
    up->now.keep_alive = parsed.keep_alive && !up->now.relays;
    up->now.body =
        h1_body_start(has_body ? parsed.response.length : 0, has_body && parsed.chunked && !up->now.relays);
    if (!body_starts_well(up->now.body, slice_from(input, len))) {
        fail(up, "the origin's chunks are malformed");
        return false;
    }
    exchange_response_head(up->side.exchange, &parsed.response);
    if (up->stream)
        stream_consume(up->stream, len);
    return up->stream != NULL;
}

/* A connection that was answered before its request ended is in no known state. */
static void end_response(struct upstream_h1 *up, struct slice trailer_section, size_t consumed)
{
    struct field storage[FIELDS_MAX];
    struct fields trailers = { .items = storage };
    h1_parse_trailers(trailer_section, &trailers);
    exchange_response_end(up->side.exchange, trailers);

    stream_consume(up->stream, consumed);
    bool all_sent = up->now.request_ended && stream_is_flushed(up->stream);
    if (all_sent && up->now.keep_alive && stream_input(up->stream).len == 0 &&
        stream_input_state(up->stream) == INPUT_OPEN)
        pool_put(&up->gateway->pool, &up->link.pooled);
    else
        close_connection(up, all_sent || up->now.relays);
}

/* A tunnel lasts until both directions have ended. */
static bool still_listens(const struct upstream_h1 *up)
{
    return up->now.is_tunnel && !stream_output_failed(up->stream) &&
           !(up->now.request_ended && stream_is_flushed(up->stream));
}

static bool read_body(struct upstream_h1 *up)
{
    if (!exchange_wants_response_body(up->side.exchange))
        return false;
    struct slice input = stream_input(up->stream), rest = input;
    struct h1_piece piece = h1_body_next(&up->now.body, &rest);
    enum stream_input state = stream_input_state(up->stream);
    /* A WebSocket says goodbye in a frame, and many servers then skip TLS's. */
    if (state == INPUT_BROKEN && up->now.relays && stream_tls(up->stream))
        state = INPUT_ENDED;
    if (piece.kind == H1_PIECE_NONE && state == INPUT_ENDED && still_listens(up)) {
        if (!up->now.half_closed)
            exchange_response_half_closed(up->side.exchange);
        up->now.half_closed = true;
        return false;
    }
    if (piece.kind == H1_PIECE_END ||
        (piece.kind == H1_PIECE_NONE && up->now.body.state == H1_UNTIL_CLOSE && state == INPUT_ENDED)) {
        end_response(up, piece.bytes, input.len - rest.len);
        return false;
    }
    if (piece.kind == H1_PIECE_ERROR || (piece.kind == H1_PIECE_NONE && state != INPUT_OPEN)) {
        fail(up, piece.kind == H1_PIECE_ERROR ? "the origin's chunks are malformed"
                                              : "the origin's response was cut short");
        return false;
    }
    if (piece.kind == H1_PIECE_DATA)
        exchange_response_body(up->side.exchange, piece.bytes);
    if (up->stream)
        stream_consume(up->stream, input.len - rest.len);
    return up->stream && piece.kind == H1_PIECE_DATA;
}

static void pump(void *owner)
{
    struct upstream_h1 *up = owner;
    if (!up->side.exchange) {
        /* An idle origin has nothing to say but goodbye. */
        if (stream_input(up->stream).len > 0 || stream_input_state(up->stream) != INPUT_OPEN)
            close_connection(up, true);
        return;
    }
    if (stream_is_overdrawn(up->stream)) {
        close_connection(up, false);
        exchange_upstream_failed(up->side.exchange, TOO_MUCH_MEMORY, FAILURE_MIDWAY);
        return;
    }
    while (up->now.in_body ? read_body(up) : read_head(up))
        continue;
    if (up->stream && up->side.exchange && !up->now.request_ended)
        exchange_upstream_drained(up->side.exchange);
}

static void run_pump(struct task *task)
{
    pump(CONTAINER_OF(task, struct upstream_h1, pump));
}

static void resume(struct upstream *side)
{
    loop_defer(of(side)->gateway->loop, STAGE_WORK, &of(side)->pump);
}

static void send_head(struct upstream *side, const struct request *request)
{
    if (request->is_tunnel) {
        of(side)->now = (struct progress){ .heard = true,
                                           .in_body = true,
                                           .is_tunnel = true,
                                           .relays = true,
                                           .body = h1_body_start(LENGTH_UNKNOWN, false) };
        resume(side); /* a parent proxy's answer may have brought the origin's first bytes */
        return;
    }
    of(side)->now = (struct progress){
        .asked_head = slice_equal(request->method, SLICE("HEAD")),
        .sends_chunks = request->length == LENGTH_UNKNOWN,
        .request_ended = request->length == 0,
    };
    if (exchange_awaits_token(side->exchange))
        stream_set_sensitive(of(side)->stream);
    h1_write_request(request, stream_output(of(side)->stream));
}

static void send_body(struct upstream *side, struct slice bytes)
{
    h1_send_body(of(side)->stream, of(side)->now.sends_chunks, bytes);
}

static void send_end(struct upstream *side, struct fields trailers)
{
    of(side)->now.request_ended = true;
    if (of(side)->now.relays)
        stream_end_output(of(side)->stream);
    else
        h1_send_end(of(side)->stream, of(side)->now.sends_chunks, trailers);
}

static void cancel(struct upstream *side, bool discards_key)
{
    (void)discards_key;
    close_connection(of(side), false);
}

/* An origin that has stopped reading may still have answered, so a failed write only stops the upload. */
static bool is_congested(const struct upstream *side)
{
    return stream_is_congested(of(side)->stream) || stream_output_failed(of(side)->stream);
}

static bool made_progress(struct upstream *side)
{
    return stream_made_progress(of(side)->stream);
}

static const struct upstream_ops ops = {
    .send_head = send_head,
    .send_body = send_body,
    .send_end = send_end,
    .cancel = cancel,
    .resume = resume,
    .is_congested = is_congested,
    .made_progress = made_progress,
};

static struct upstream *take(struct origin_link *link, bool careful)
{
    struct upstream_h1 *up = CONTAINER_OF(link, struct upstream_h1, link);
    pool_remove(&up->gateway->pool, &link->pooled);
    up->side.reused = true;
    if (!careful || stream_is_quiet(up->stream))
        return &up->side;
    close_connection(up, true);
    return NULL;
}

struct upstream *upstream_h1_adopt(struct gateway *gateway, struct stream *stream, const struct pool_key *key)
{
    struct upstream_h1 *up = malloc(sizeof *up);
    if (!up) {
        stream_close(stream);
        return NULL;
    }
    *up = (struct upstream_h1){
        .side.ops = &ops,
        .gateway = gateway,
        .stream = stream,
        .link = { .pooled = { .key = *key, .era = gateway->pool.era, .evict = evict }, .take = take },
        .pump.run = run_pump,
        .release.run = release,
    };
    stream_observe(stream, pump, up);
    return &up->side;
}
