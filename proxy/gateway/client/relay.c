/* A sandbox's connection as bare bytes: a tunnel from its CONNECT on, or a WebSocket after its 101. */
#include "client.h"

static struct client *of(const struct downstream *side)
{
    return CONTAINER_OF(side, struct client, relay.side);
}

static void send_head(struct downstream *side, const struct response *response, enum refusal_code refusal)
{
    struct client *client = of(side);
    client->relay.mutes_body = refusal && client->speaks_socks;
    if (!refusal)
        client_accept_connect(client);
    else if (client->speaks_socks)
        socks_write_reply(response->status == 403   ? SOCKS_NOT_ALLOWED
                          : response->status == 503 ? SOCKS_FAILED
                                                    : SOCKS_UNREACHABLE,
                          stream_output(client->stream));
    else
        h1_write_response(response, false, "close", stream_output(client->stream));
}

static void send_body(struct downstream *side, struct slice bytes)
{
    if (!of(side)->relay.mutes_body)
        stream_write(of(side)->stream, bytes);
}

static void send_end(struct downstream *side, struct fields trailers)
{
    (void)trailers;
    of(side)->relay.response_ended = true;
    client_schedule(of(side));
}

/* Without TLS of ours, only a reset tells a failure from an end. */
static void abort_relay(struct downstream *side, bool discard)
{
    if (discard || !stream_tls(of(side)->stream))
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

static void half_close(struct downstream *side)
{
    stream_end_output(of(side)->stream);
}

struct downstream *client_relay_start(struct client *client)
{
    static const struct downstream_ops ops = {
        .send_head = send_head,
        .send_body = send_body,
        .send_end = send_end,
        .abort = abort_relay,
        .resume = resume,
        .is_congested = is_congested,
        .made_progress = made_progress,
        .half_close = half_close,
    };
    client->phase = CLIENT_RELAY;
    client->relay = (struct client_relay){ .side.ops = &ops };
    client_schedule(client);
    return &client->relay.side;
}

static void pass_input(struct client *client)
{
    struct client_relay *relay = &client->relay;
    struct slice input = stream_input(client->stream);
    if (relay->input_ended || !exchange_wants_request_body(relay->side.exchange))
        return;
    if (input.len > 0) {
        exchange_request_body(relay->side.exchange, input);
        if (client->stream)
            stream_consume(client->stream, input.len);
    }
    if (relay->side.exchange && stream_input_state(client->stream) == INPUT_ENDED &&
        exchange_wants_request_body(relay->side.exchange)) {
        relay->input_ended = true;
        exchange_request_end(relay->side.exchange, (struct fields){ 0 });
    }
}

void client_relay_pump(struct client *client)
{
    struct client_relay *relay = &client->relay;
    if (!relay->response_ended) {
        pass_input(client);
        if (relay->side.exchange)
            exchange_downstream_drained(relay->side.exchange);
    } else if (stream_has_left(client->stream)) {
        exchange_delivered(relay->side.exchange);
        client_finish(client, true);
    }
}
