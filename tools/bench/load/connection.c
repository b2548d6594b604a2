#include "connection.h"

#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum step {
    STEP_AGAIN,    /* More can be done at once. */
    STEP_WAIT,     /* Nothing can be done before the socket's next edge. */
    STEP_ANSWERED, /* A response is complete. */
};

static int dial(const struct sockaddr_in *address)
{
    const int enabled = 1;
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled))
        err(EXIT_FAILURE, "cannot make a socket");
    if (connect(descriptor, (const struct sockaddr *)address, sizeof *address) && errno != EINPROGRESS)
        err(EXIT_FAILURE, "cannot connect");
    return descriptor;
}

void connection_open(struct connection *connection, const struct script *script)
{
    connection->state = script->connect.length ? CONNECTION_ASKING_FOR_TUNNEL : CONNECTION_SHAKING_HANDS;
    connection->script = script;
    connection->socket = dial(&script->address);
    /* It is given no session to resume, so every handshake is a full one. */
    connection->tls = SSL_new(script->tls);
    if (!connection->tls || !SSL_set_fd(connection->tls, connection->socket) ||
        !SSL_set_tlsext_host_name(connection->tls, script->host) ||
        !SSL_set1_host(connection->tls, script->host))
        errx(EXIT_FAILURE, "cannot set up a TLS connection");
}

/* Follows a TLS call that did not succeed. Only a socket that is not ready excuses that. */
static enum step wait_or_fail(const struct connection *connection, int result, const char *activity)
{
    int error = SSL_get_error(connection->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return STEP_WAIT;
    if (error == SSL_ERROR_SYSCALL)
        err(EXIT_FAILURE, "%s", activity);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    errx(EXIT_FAILURE, "%s: %s", activity, reason ? reason : "the connection was closed");
}

static enum step ask_for_tunnel(struct connection *connection)
{
    const struct message *message = &connection->script->connect;
    ssize_t count = write(connection->socket, message->bytes, message->length);
    if (count < 0 && errno == EAGAIN)
        return STEP_WAIT;
    /* A new socket always has room for the whole of it. */
    if (count != (ssize_t)message->length)
        err(EXIT_FAILURE, "sending CONNECT");
    response_expect(&connection->response, 0);
    connection->state = CONNECTION_AWAITING_TUNNEL;
    return STEP_WAIT;
}

static enum step await_tunnel(struct connection *connection)
{
    char bytes[RESPONSE_MAX_HEAD];
    ssize_t count = read(connection->socket, bytes, sizeof bytes);
    if (count < 0 && errno == EAGAIN)
        return STEP_WAIT;
    if (count <= 0)
        errx(EXIT_FAILURE, "awaiting the tunnel: %s", count ? strerror(errno) : "the connection was closed");
    if (response_take(&connection->response, bytes, (size_t)count))
        connection->state = CONNECTION_SHAKING_HANDS;
    return STEP_AGAIN;
}

static void start_multiplexing(struct connection *connection)
{
    const unsigned char *protocol = NULL;
    unsigned length = 0;
    SSL_get0_alpn_selected(connection->tls, &protocol, &length);
    if (length != strlen("h2") || memcmp(protocol, "h2", length) != 0)
        errx(EXIT_FAILURE, "the server did not agree to HTTP/2");
    connection->streams = streams_new(connection->script);
    streams_request(connection->streams, 0);
    connection->state = CONNECTION_MULTIPLEXING;
}

static enum step shake_hands(struct connection *connection)
{
    int result = SSL_connect(connection->tls);
    if (result != 1)
        return wait_or_fail(connection, result, "shaking hands");
    if (connection->script->streams)
        start_multiplexing(connection);
    else
        connection->state = CONNECTION_SENDING;
    return STEP_AGAIN;
}

static enum step send_request(struct connection *connection)
{
    /* OpenSSL remembers how far it came, and succeeds only when the whole message is out. */
    const struct message *message = &connection->script->request;
    int result = SSL_write(connection->tls, message->bytes, (int)message->length);
    if (result <= 0)
        return wait_or_fail(connection, result, "sending a request");
    response_expect(&connection->response, connection->script->response_bytes);
    connection->state = CONNECTION_RECEIVING;
    return STEP_WAIT;
}

static enum step receive_response(struct connection *connection)
{
    char bytes[SSL3_RT_MAX_PLAIN_LENGTH];
    int count = SSL_read(connection->tls, bytes, sizeof bytes);
    if (count <= 0)
        return wait_or_fail(connection, count, "receiving a response");
    if (!response_take(&connection->response, bytes, (size_t)count))
        return STEP_AGAIN;
    connection->state = CONNECTION_IDLE;
    return STEP_ANSWERED;
}

/* A proxy that dropped idle connections would seem to hold them very cheaply. */
static enum step expect_silence(const struct connection *connection)
{
    char byte = 0;
    int count = SSL_read(connection->tls, &byte, 1);
    if (count > 0)
        errx(EXIT_FAILURE, "bytes arrived on an idle connection");
    return wait_or_fail(connection, count, "idling");
}

/* What the socket has no room for goes out on its next edge. */
static void send_frames(struct connection *connection)
{
    const uint8_t *bytes = NULL;
    size_t count = 0;
    while ((count = streams_output(connection->streams, &bytes)) > 0) {
        int result = SSL_write(connection->tls, bytes, (int)count);
        if (result <= 0) {
            wait_or_fail(connection, result, "sending frames");
            return;
        }
        streams_output_sent(connection->streams);
    }
}

static enum step multiplex(struct connection *connection)
{
    if (streams_take_answered(connection->streams, &connection->answered_lane))
        return STEP_ANSWERED;
    send_frames(connection);
    uint8_t bytes[SSL3_RT_MAX_PLAIN_LENGTH];
    int count = SSL_read(connection->tls, bytes, sizeof bytes);
    if (count <= 0)
        return wait_or_fail(connection, count, "receiving frames");
    streams_input(connection->streams, bytes, (size_t)count);
    return STEP_AGAIN;
}

static enum step take_step(struct connection *connection)
{
    switch (connection->state) {
    case CONNECTION_ASKING_FOR_TUNNEL:
        return ask_for_tunnel(connection);
    case CONNECTION_AWAITING_TUNNEL:
        return await_tunnel(connection);
    case CONNECTION_SHAKING_HANDS:
        return shake_hands(connection);
    case CONNECTION_SENDING:
        return send_request(connection);
    case CONNECTION_RECEIVING:
        return receive_response(connection);
    case CONNECTION_IDLE:
        return expect_silence(connection);
    case CONNECTION_MULTIPLEXING:
        return multiplex(connection);
    case CONNECTION_CLOSED:
        break;
    }
    return STEP_WAIT;
}

void connection_request(struct connection *connection, size_t lane)
{
    if (connection->state == CONNECTION_MULTIPLEXING) {
        streams_request(connection->streams, lane);
        send_frames(connection);
    } else {
        connection->state = CONNECTION_SENDING;
        send_request(connection);
    }
}

bool connection_advance(struct connection *connection)
{
    enum step step = STEP_AGAIN;
    while (step == STEP_AGAIN)
        step = take_step(connection);
    return step == STEP_ANSWERED;
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSED)
        return;
    streams_free(connection->streams);
    connection->streams = NULL;
    SSL_shutdown(connection->tls);
    ERR_clear_error();
    SSL_free(connection->tls);
    close(connection->socket);
    connection->state = CONNECTION_CLOSED;
}
