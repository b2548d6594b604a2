/* HTTP/1.1 towards a sandbox: one request at a time, in the order sent. */
#include "client.h"
#include "gateway/h1_side.h"

static struct client *of(const struct downstream *side)
{
    return CONTAINER_OF(side, struct client, h1.side);
}

static void begin(struct client *client, struct h1_request *parsed)
{
    struct client_h1 *h1 = &client->h1;
    int64_t length = parsed->parts.length;
    *h1 = (struct client_h1){
        .side = h1->side,
        .body = h1_body_start(length, length == LENGTH_UNKNOWN),
        .body_read = length == 0,
        .http10 = parsed->http10,
        /* Some clients say HTTP/1.0 in CONNECT, and still expect to log in on the same connection. */
        .keep_alive =
            parsed->keep_alive || (parsed->http10 && slice_equal(parsed->parts.method, SLICE("CONNECT"))),
        .owes_continue = parsed->expects_continue,
    };
    client_take_request(client, &parsed->parts, &h1->side);
    h1->busy = h1->side.exchange != NULL;
}

static void refuse_head(struct client *client, struct refusal refusal)
{
    struct h1_request parsed = { .parts.refusal = refusal };
    begin(client, &parsed);
}

void client_h1_time_out(struct client *client)
{
    refuse_head(client, REFUSE(TIMEOUT, "the request's head did not arrive in time"));
}

static void read_head(struct client *client)
{
    struct client_h1 *h1 = &client->h1;
    struct slice input = stream_input(client->stream);
    /* RFC 9112, section 2.2: some clients end a body with a spare line end. */
    while (slice_starts_with(input, SLICE("\r\n"))) {
        stream_consume(client->stream, 2);
        input = stream_input(client->stream);
        h1->scanner = (struct h1_scanner){ 0 };
    }
    if (input.len > 0 && client->idle)
        client_expect_request(client, true);

    size_t len;
    struct refusal refusal = h1_scan_request(&h1->scanner, input, &len);
    if (refusal.code) {
        refuse_head(client, refusal);
    } else if (len > 0) {
        struct h1_request parsed;
        h1_parse_request(slice_head(input, len), &parsed);
        begin(client, &parsed);
        if (client->stream)
            stream_consume(client->stream, len);
    }
}

static void deliver(struct client *client, const struct h1_piece *piece)
{
    struct exchange *exchange = client->h1.side.exchange;
    if (piece->kind == H1_PIECE_DATA) {
        exchange_request_body(exchange, piece->bytes);
    } else if (piece->kind == H1_PIECE_ERROR) {
        exchange_request_malformed(exchange, piece->refusal);
    } else if (piece->kind == H1_PIECE_END) {
        struct field storage[FIELDS_MAX];
        struct fields trailers = { .items = storage };
        h1_parse_trailers(piece->bytes, &trailers);
        exchange_request_end(exchange, trailers);
    }
}

/* Once the response has ended, the rest of the body is read and dropped: many clients write before they read.
 */
static void read_body(struct client *client)
{
    struct client_h1 *h1 = &client->h1;
    for (bool more = true; more && client->stream && client->phase == CLIENT_HTTP && !h1->body_read;) {
        bool dropping = h1->response_ended;
        if (!dropping && !exchange_wants_request_body(h1->side.exchange))
            return;
        if (h1->owes_continue && !h1->responded)
            buffer_add(stream_output(client->stream), SLICE("HTTP/1.1 100 Continue\r\n\r\n"));
        h1->owes_continue = false;

        struct slice input = stream_input(client->stream), rest = input;
        struct h1_piece piece = h1_body_next(&h1->body, &rest);
        more = piece.kind == H1_PIECE_DATA;
        h1->body_read = piece.kind == H1_PIECE_END || piece.kind == H1_PIECE_ERROR;
        h1->keep_alive &= piece.kind != H1_PIECE_ERROR;
        if (!dropping)
            deliver(client, &piece);
        if (client->stream)
            stream_consume(client->stream, input.len - rest.len);
    }
}

static void check_response(struct client *client)
{
    struct client_h1 *h1 = &client->h1;
    /* With so much unread, reading stops, and a hang-up would no longer withdraw the request. */
    if (h1->side.exchange && exchange_waits_for_person(h1->side.exchange) &&
        stream_input(client->stream).len >= HEAD_MAX) {
        client_abort(client, END_CLIENT_CLOSED);
        return;
    }
    if (h1->side.exchange && !h1->response_ended) {
        exchange_downstream_drained(h1->side.exchange);
        return;
    }
    if (h1->side.exchange) {
        if (!stream_has_left(client->stream)) /* until then, a revocation can still discard it */
            return;
        exchange_delivered(h1->side.exchange);
        client_expect_request(client, !h1->body_read);
    }
    if (!h1->keep_alive) {
        client_finish(client, true);
    } else if (h1->body_read) {
        h1->busy = false;
        client_expect_request(client, false);
        if (stream_input(client->stream).len > 0)
            client_postpone(client); /* so that a pipeline cannot hog the worker */
    }
}

void client_h1_pump(struct client *client)
{
    if (!client->h1.busy)
        read_head(client);
    if (client->h1.busy)
        read_body(client);
    if (client->h1.busy && client->stream && client->phase == CLIENT_HTTP)
        check_response(client);
}

static void send_head(struct downstream *side, const struct response *response, enum refusal_code refusal)
{
    struct client *client = of(side);
    struct client_h1 *h1 = &client->h1;
    if (response->status == 101) {
        h1_write_response(response, false, NULL, stream_output(client->stream));
        h1->busy = false;
        exchange_move(side->exchange, client_relay_start(client));
        return;
    }
    if (response->status < 200) {
        if (!h1->http10)
            h1_write_response(response, false, NULL, stream_output(client->stream));
        return;
    }
    bool open_ended = response->has_body && response->length == LENGTH_UNKNOWN;
    h1->responded = true;
    h1->sends_chunks = open_ended && !h1->http10;
    h1->framed = !open_ended || h1->sends_chunks;
    /* A client that was never told to continue may send its body, or may not. */
    h1->keep_alive = h1->keep_alive && h1->framed && !h1->owes_continue &&
                     !refusal_has(refusal, ENDS_CONNECTION) && !client->over_limit &&
                     !client->caller.gateway->state->draining && !client->caller.gateway->state->is_retired;
    const char *connection = !h1->keep_alive ? "close" : h1->http10 ? "keep-alive" : NULL;
    h1_write_response(response, h1->sends_chunks, connection, stream_output(client->stream));
}

static void send_body(struct downstream *side, struct slice bytes)
{
    h1_send_body(of(side)->stream, of(side)->h1.sends_chunks, bytes);
}

static void send_end(struct downstream *side, struct fields trailers)
{
    of(side)->h1.response_ended = true;
    h1_send_end(of(side)->stream, of(side)->h1.sends_chunks, trailers);
    if (!of(side)->h1.body_read)
        client_schedule(of(side));
}

/* A body that runs until the connection closes can show a failure only by a reset. */
static void abort_response(struct downstream *side, bool discard)
{
    if (discard || !of(side)->h1.framed)
        client_abort(of(side), END_CUT);
    else
        client_finish(of(side), false);
}

static void resume(struct downstream *side)
{
    client_schedule(of(side));
}

static bool is_congested(const struct downstream *side)
{
    return stream_is_congested(of(side)->stream);
}

static bool made_progress(struct downstream *side)
{
    return stream_made_progress(of(side)->stream);
}

void client_h1_init(struct client *client)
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
    client->h1 = (struct client_h1){ .side.ops = &ops };
}
