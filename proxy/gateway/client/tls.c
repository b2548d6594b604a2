/* TLS between a sandbox and the proxy itself. Until it logs in, the client is a stranger, on its first
 * deadline. */
#include "client.h"

#include "keygate/http/client_hello.h"

#define NO_TARGET (&(struct origin){ .port = 0 })

/* The hint is in the reason phrase, which is all that most clients show of a failed CONNECT. */
static void refuse_plain(struct client *client)
{
    log_refused_connection(&client->caller, NO_TARGET, REFUSE(BAD_REQUEST, "the proxy takes only TLS"));
    stream_write(client->stream, SLICE("HTTP/1.1 400 This proxy's URL starts with https://\r\n"
                                       "Content-Length: 0\r\nConnection: close\r\n\r\n"));
    client_finish(client, true);
}

void client_tls_begin(struct client *client)
{
    const struct tls *tls = client->caller.gateway->state->tls;
    struct slice input = stream_input(client->stream);
    if (input.len == 0)
        return;
    if (!tls->listener) { /* a reload has taken it away since the client came */
        client->phase = CLIENT_NEW;
        return;
    }
    if (input.ptr[0] != TLS_HANDSHAKE_RECORD) {
        refuse_plain(client);
        return;
    }
    SSL *ssl = tls_accept_as_proxy(tls);
    client->phase = CLIENT_PROXY_HANDSHAKE;
    if (ssl)
        stream_start_tls(client->stream, ssl);
    else
        client_abort(client, END_CLIENT_CLOSED);
}

static struct refusal cause_of_failure(const struct tls *tls)
{
    if (lifetime_is_over(lifetime_of_server(tls->listener), clock_wall()))
        return REFUSE(CERTIFICATE_EXPIRED,
                      "the TLS handshake with the proxy failed, since listen_cert has expired");
    return REFUSE(BAD_REQUEST, "the TLS handshake with the proxy failed; does the client trust listen_cert?");
}

void client_tls_check(struct client *client)
{
    if (stream_tls_failure(client->stream))
        log_refused_connection(&client->caller, NO_TARGET,
                               cause_of_failure(client->caller.gateway->state->tls));
    else if (!stream_is_handshaking(client->stream))
        client->phase = CLIENT_NEW;
}
