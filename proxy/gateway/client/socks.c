/* SOCKS5 on the proxy's port. It ends where CONNECT does: in a tunnel, or in interception. */
#include "client.h"

#include "keygate/os/clock.h"

static void turn_away(struct client *client, const struct origin *target, struct refusal refusal)
{
    log_refused_connection(&client->caller, target, refusal);
    client_finish(client, true);
}

static void choose_method(struct client *client, struct slice methods)
{
    bool logs_in = slice_has(methods, SOCKS_LOGIN);
    bool known = !logs_in && slice_has(methods, SOCKS_NO_LOGIN) && !client_log_in(client, SLICE("")).code;
    socks_write_method(logs_in ? SOCKS_LOGIN
                       : known ? SOCKS_NO_LOGIN
                               : SOCKS_NO_METHOD,
                       stream_output(client->stream));
    client->phase = logs_in ? CLIENT_SOCKS_LOGIN : CLIENT_SOCKS_REQUEST;
    if (!logs_in && !known)
        client_finish(client, true);
}

static void check_login(struct client *client, struct slice user, struct slice password)
{
    struct buffer login = { .sensitive = true };
    buffer_add(&login, user);
    buffer_add_byte(&login, ':');
    buffer_add(&login, password);
    struct refusal refusal = client_log_in(client, buffer_slice(&login));
    buffer_free(&login);
    socks_write_login_result(!refusal.code, stream_output(client->stream));
    client->phase = CLIENT_SOCKS_REQUEST;
    if (refusal.code)
        turn_away(client, &(struct origin){ .port = 0 }, refusal);
}

static void follow_request(struct client *client, const struct socks_request *request)
{
    if (request->connects && request->target.port != 0) {
        client->tunnel = request->target;
        client_connect(client);
        return;
    }
    socks_write_reply(request->connects ? SOCKS_FAILED : SOCKS_UNKNOWN_COMMAND,
                      stream_output(client->stream));
    turn_away(client, &request->target,
              REFUSE(BAD_REQUEST, request->connects ? "SOCKS needs a valid host and port"
                                                    : "SOCKS is served for CONNECT only"));
}

static enum parsed take_message(struct client *client, struct slice *input)
{
    struct slice first, second;
    struct socks_request request;
    enum parsed parsed;
    if (client->phase == CLIENT_SOCKS_GREETING) {
        if ((parsed = socks_take_greeting(input, &first)) == PARSED_DONE)
            choose_method(client, first);
    } else if (client->phase == CLIENT_SOCKS_LOGIN) {
        if ((parsed = socks_take_login(input, &first, &second)) == PARSED_DONE)
            check_login(client, first, second);
    } else if ((parsed = socks_take_request(input, &request)) == PARSED_DONE) {
        follow_request(client, &request);
    }
    return parsed;
}

void client_socks_pump(struct client *client)
{
    struct slice input = stream_input(client->stream), rest = input;
    enum parsed parsed = take_message(client, &rest);
    if (parsed == PARSED_MALFORMED)
        turn_away(client, &(struct origin){ .port = 0 },
                  REFUSE(BAD_REQUEST, "the SOCKS message is malformed"));
    else if (client->stream)
        stream_consume(client->stream, input.len - rest.len);
}
