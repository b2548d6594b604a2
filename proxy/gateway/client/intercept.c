/* What follows a CONNECT that is intercepted, up to its first request. */
#include "client.h"

#include "keygate/http/client_hello.h"

/* A name that differs from the CONNECT target still gets its leaf, so that the client can read the refusal.
 */
static int choose_leaf(SSL *ssl, void *context)
{
    struct client *client = context;
    struct gateway *gateway = client->caller.gateway;
    struct slice name = tls_server_name(ssl);
    struct host asked;
    bool is_host = name.len > 0 && host_parse(name, &asked);
    if (!server_name_agrees(name, &client->tunnel.host))
        client->fault = REFUSE(HOST_MISMATCH, "TLS named another host than CONNECT did");
    return tls_present_leaf(gateway->state->tls, &gateway->leaves, is_host ? &asked : &client->tunnel.host,
                            ssl);
}

/* What follows CONNECT is TLS, or else is read as plain HTTP. */
void client_enter_tunnel(struct client *client)
{
    struct slice input = stream_input(client->stream);
    if (input.len == 0)
        return;
    client_expect_request(client, true);
    client->tunnel.tls = input.ptr[0] == TLS_HANDSHAKE_RECORD;
    client->phase = client->tunnel.tls ? CLIENT_HANDSHAKE : CLIENT_HTTP;
    if (!client->tunnel.tls)
        return;
    SSL *ssl = tls_accept(client->caller.gateway->state->tls, choose_leaf, client);
    if (ssl)
        stream_start_tls(client->stream, ssl);
    else
        client_abort(client, END_CLIENT_CLOSED);
}

static struct refusal cause_of_failure(const struct tls *tls)
{
    if (lifetime_is_over(ca_lifetime(tls->ca), clock_wall()))
        return REFUSE(CERTIFICATE_EXPIRED, "the TLS handshake failed, since keygate's CA has expired");
    return REFUSE(BAD_REQUEST, "the TLS handshake failed; does the client trust keygate's CA?");
}

void client_check_handshake(struct client *client)
{
    if (stream_tls_failure(client->stream)) {
        log_refused_connection(&client->caller, &client->tunnel,
                               cause_of_failure(client->caller.gateway->state->tls));
    } else if (!stream_is_handshaking(client->stream)) {
        client->phase = tls_speaks_h2(stream_tls(client->stream)) ? CLIENT_H2 : CLIENT_HTTP;
        client_expect_request(client, false);
        if (client->phase == CLIENT_H2 && !client_h2_start(client))
            client_abort(client, END_CLIENT_CLOSED);
    }
}
