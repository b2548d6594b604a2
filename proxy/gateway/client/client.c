#include "client.h"

#include "keygate/control/facts.h"
#include "keygate/control/stopgap.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

#define LINGER (5 * SECOND)

static void release(struct task *task)
{
    free(CONTAINER_OF(task, struct client, release));
}

static void close_client(struct client *client, enum end end, bool orderly)
{
    if (client->h1.side.exchange)
        exchange_downstream_gone(client->h1.side.exchange, end);
    if (client->relay.side.exchange)
        exchange_downstream_gone(client->relay.side.exchange, end);
    client_h2_stop(client, end);
    if (orderly)
        stream_close(client->stream);
    else
        stream_abort(client->stream);
    client->stream = NULL;
    client_unseat(client);
    list_remove(&client->link);
    list_remove(&client->stranger_link);
    task_cancel(&client->pump);
    loop_defer(client->caller.gateway->loop, STAGE_FREE, &client->release);
}

void client_abort(struct client *client, enum end end)
{
    close_client(client, end, false);
}

void client_finish(struct client *client, bool complete)
{
    client_h2_stop(client, END_CLIENT_CLOSED);
    client->phase = CLIENT_CLOSING;
    client->idle = false;
    client->deadline = clock_steady() + LINGER;
    stream_finish(client->stream, complete);
}

void client_schedule(struct client *client)
{
    loop_defer(client->caller.gateway->loop, STAGE_WORK, &client->pump);
}

void client_postpone(struct client *client)
{
    struct gateway *gateway = client->caller.gateway;
    share_postpone(gateway->loop, gateway_share(gateway, client->caller.sandbox), &client->pump);
}

void client_expect_request(struct client *client, bool begun)
{
    /* A client that has not logged in gets no longer to stay idle than to send a head. */
    const struct settings *settings = gateway_settings(client->caller.gateway);
    bool patient = !begun && client->caller.sandbox && !client->over_limit;
    client->idle = !begun;
    client->idle_since = clock_steady_roughly();
    client->deadline = client->idle_since + (patient ? settings->idle_timeout : settings->header_timeout);
}

/* RFC 9110, section 9.3.6. */
static struct refusal read_connect(const struct request_parts *parts, struct origin *target)
{
    struct slice host;
    if (!authority_split(parts->target, &host, &target->port) || target->port == 0 ||
        !host_parse(host, &target->host)) {
        target->port = 0;
        return REFUSE(BAD_REQUEST, "CONNECT needs a valid HOST:PORT");
    }
    return parts->length != 0 ? REFUSE(BAD_REQUEST, "CONNECT takes no body") : NO_REFUSAL;
}

void client_accept_connect(struct client *client)
{
    if (client->speaks_socks)
        socks_write_reply(SOCKS_SUCCEEDED, stream_output(client->stream));
    else
        buffer_add(stream_output(client->stream), SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
}

static void open_exchange(struct client *client, struct request *request, struct downstream *side, bool quiet)
{
    client->idle = false;
    client->deadline = NEVER;
    if (!request || !exchange_open(&client->caller, request, side, quiet))
        client_abort(client, END_CLIENT_CLOSED);
}

void client_connect(struct client *client)
{
    const struct policy *policy = client->caller.gateway->state->policy;
    client->in_tunnel = true;
    struct facts facts = facts_gather(client->caller.sandbox, NO_REFUSAL, clock_wall());
    if (!sandbox_run_port(client->caller.sandbox, &client->tunnel) &&
        !policy_tunnels(policy_profile(policy, client->caller.sandbox->record.profile), &client->tunnel,
                        &facts)) {
        client_accept_connect(client);
        client->phase = CLIENT_TUNNEL_OPENED;
        client_expect_request(client, false);
        return;
    }
    struct request *request = malloc(sizeof *request);
    if (request) {
        *request = request_for_tunnel(&client->tunnel);
        request->refusal = client_lack_of_room(client);
    }
    open_exchange(client, request, client_relay_start(client), false);
}

void client_take_request(struct client *client, struct request_parts *parts, struct downstream *side)
{
    bool connects = !client->in_tunnel && slice_equal(parts->method, SLICE("CONNECT")), offered = true;
    struct refusal refusal = parts->refusal;
    if (!refusal.code && connects)
        refusal = read_connect(parts, &client->tunnel);
    if (!parts->refusal.code && !client->in_tunnel) {
        struct refusal login = client_log_in_by_header(client, parts->fields, &offered);
        refusal = login.code && !refusal.code ? login : refusal;
    }
    if (!refusal.code && connects) {
        client_connect(client);
        return;
    }

    refusal = refusal.code ? refusal : client_lack_of_room(client);
    parts->refusal = refusal.code ? refusal : client->fault;
    struct request *request = request_new(parts, client->in_tunnel || connects ? &client->tunnel : NULL);
    /* Many clients ask without a login first, to be told which kind to give. That is no denial. */
    open_exchange(client, request, side, refusal.code == REFUSAL_PROXY_AUTH_REQUIRED && !offered);
}

static bool has_hung_up(const struct client *client)
{
    if (stream_output_failed(client->stream))
        return true;
    enum stream_input input = stream_input_state(client->stream);
    if (client->phase == CLIENT_RELAY)
        return input == INPUT_BROKEN; /* an orderly end is passed on, and the answer may still come */
    return input != INPUT_OPEN && (client->phase != CLIENT_CLOSING || stream_is_flushed(client->stream));
}

static void tell_protocol(struct client *client)
{
    struct slice input = stream_input(client->stream);
    if (input.len == 0)
        return;
    client->speaks_socks = input.ptr[0] == SOCKS_VERSION;
    client->phase = client->speaks_socks ? CLIENT_SOCKS_GREETING : CLIENT_HTTP;
}

static void pump(void *owner)
{
    static void (*const steps[])(struct client *) = {
        [CLIENT_AWAITING_TLS] = client_tls_begin,
        [CLIENT_PROXY_HANDSHAKE] = client_tls_check,
        [CLIENT_NEW] = tell_protocol,
        [CLIENT_SOCKS_GREETING] = client_socks_pump,
        [CLIENT_SOCKS_LOGIN] = client_socks_pump,
        [CLIENT_SOCKS_REQUEST] = client_socks_pump,
        [CLIENT_TUNNEL_OPENED] = client_enter_tunnel,
        [CLIENT_HANDSHAKE] = client_check_handshake,
        [CLIENT_HTTP] = client_h1_pump,
        [CLIENT_H2] = client_h2_pump,
        [CLIENT_RELAY] = client_relay_pump,
    };
    struct client *client = owner;
    if (stream_is_overdrawn(client->stream)) {
        client_abort(client, END_CUT);
        return;
    }
    /* What is left of the input is the next phase's. */
    for (enum client_phase done = CLIENT_CLOSING;
         client->stream && client->phase != done && client->phase != CLIENT_CLOSING;)
        steps[done = client->phase](client);
    if (client->stream && has_hung_up(client))
        close_client(client, END_CLIENT_CLOSED, true);
}

static void run_pump(struct task *task)
{
    pump(CONTAINER_OF(task, struct client, pump));
}

static bool has_too_many_strangers(const struct gateway *gateway)
{
    size_t count = gateway->strangers.count;
    return count >= gateway->strangers_max || (count > 0 && account_is_strained(&gateway->strangers_account));
}

static void open_client(struct gateway *gateway, const struct passed_stream *passed)
{
    struct stream *stream = passed->stream;
    struct sandbox *inmate = passed->tag;
    const struct endpoint *peer = &passed->peer;
    struct client *client = malloc(sizeof *client);
    if (!client) {
        stream_abort(stream);
        return;
    }
    *client = (struct client){
        .pump.run = run_pump,
        .release.run = release,
        .caller = { .gateway = gateway, .address = endpoint_format(peer) },
        .peer = peer->ip,
        .stream = stream,
        .phase = !inmate && gateway->state->tls->listener ? CLIENT_AWAITING_TLS : CLIENT_NEW,
        .is_jailed = inmate != NULL,
        .run_serial = passed->serial,
    };
    client_h1_init(client);
    stream_work_for(stream, gateway_share(gateway, NULL));
    if (!inmate)
        stream_charge_to(stream, &gateway->strangers_account);
    list_append(&gateway->clients, &client->link);
    list_append(&gateway->strangers, &client->stranger_link);
    if (!client_seat(client, inmate)) {
        client_abort(client, END_CLIENT_CLOSED);
        return;
    }
    client_expect_request(client, false);
    stream_observe(stream, pump, client);
}

void client_accept(struct gateway *gateway, int fd, const struct endpoint *peer, struct sandbox *inmate)
{
    while (!inmate && has_too_many_strangers(gateway))
        client_abort(CONTAINER_OF(gateway->strangers.first, struct client, stranger_link), END_CLIENT_CLOSED);
    struct stream *stream = stream_new(gateway->loop, fd);
    if (stream)
        open_client(gateway, &(struct passed_stream){ stream, *peer, inmate, 0 });
}

void client_adopt(struct gateway *gateway, const struct passed_stream *passed)
{
    struct sandbox *sandbox = passed->tag;
    stream_join(passed->stream, gateway->loop);
    if (passed->serial == sandbox_record_serial(&sandbox->record))
        open_client(gateway, passed);
    else
        stream_abort(passed->stream);
    sandbox_release(sandbox);
}

/*
 * The next run of a name may have more rights. And after a lapse, only a new connection waits for the laptop
 * to renew its lease. A revoked sandbox is left its connections, on which to hear that.
 */
static bool has_outlived_its_run(const struct client *client, millis wall_time)
{
    const struct sandbox *sandbox = client->caller.sandbox;
    return client->run_serial && (client->run_serial != sandbox_record_serial(&sandbox->record) ||
                                  sandbox_awaits_renewal(sandbox, wall_time));
}

void client_review(struct client *client, millis wall_time)
{
    const struct state *state = client->caller.gateway->state;
    const struct sandbox *sandbox = client->caller.sandbox;
    bool has_forbidden_backlog =
        client->phase == CLIENT_H2 &&
        (standing_of_sandbox(state, sandbox, wall_time).code || stopgaps_check(state, sandbox, NULL).code) &&
        client_h2_has_backlog(client);
    if (has_forbidden_backlog || has_outlived_its_run(client, wall_time))
        client_abort(client, END_CUT);
}

/* It is short, since a successor that cannot overlap waits meanwhile. */
#define IDLE_BEFORE_SUCCESSOR (2 * SECOND)

/* To close a connection that was used a moment ago would race with its next request. */
bool client_is_dismissed(const struct client *client, millis now)
{
    const struct state *state = client->caller.gateway->state;
    if (!client->idle)
        return false;
    millis idle_for = now - client->idle_since;
    if (state->draining)
        return !state->has_successor || idle_for >= IDLE_BEFORE_SUCCESSOR;
    return state->is_retired && idle_for >= state->policy->settings.shutdown_timeout;
}

void client_tick(struct client *client, millis now)
{
    stream_weigh_queues(client->stream);
    if (client->phase == CLIENT_CLOSING && stream_made_progress(client->stream))
        client->deadline = now + LINGER;
    if (client->phase == CLIENT_H2) {
        client_h2_tick(client, now);
        if (now - LINGER < client->deadline) /* time for its GOAWAY to end it */
            return;
    }
    if (now < client->deadline && !client_is_dismissed(client, now))
        return;
    if (client->phase == CLIENT_HTTP && !client->idle && !client->h1.busy)
        client_h1_time_out(client);
    else
        close_client(client, END_TIMEOUT, true);
}
