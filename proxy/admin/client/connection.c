#include "connection.h"

#include "keygate/net/socket.h"

#include <netdb.h>
#include <openssl/ssl.h>
#include <unistd.h>

enum { TICK_US = 100 * 1000 };
#define CONNECT_PATIENCE (10 * SECOND)

bool remote_is_loopback(const struct remote *remote)
{
    const struct host *host = &remote->origin.host;
    return host->is_ip ? ip_is_loopback(&host->ip) : strcmp(host->name, "localhost") == 0;
}

static bool look_up(const char *name, struct remote_addresses *addresses, struct error *error)
{
    struct addrinfo *found;
    int result = getaddrinfo(name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (result != 0)
        return FAIL(error, "cannot find the address of %s: %s", name, gai_strerror(result));
    for (const struct addrinfo *each = found; each && addresses->count < REMOTE_ADDRESSES_MAX;
         each = each->ai_next)
        addresses->count += endpoint_from_sockaddr(each->ai_addr, &addresses->items[addresses->count]);
    freeaddrinfo(found);
    return addresses->count > 0 || FAIL(error, "%s has no address", name);
}

static bool find_ips(const struct remote *remote, struct remote_addresses *addresses, struct error *error)
{
    const struct host *host = &remote->origin.host;
    if (host->is_ip)
        *addresses = (struct remote_addresses){ { { .ip = host->ip } }, 1 };
    else if (remote_is_loopback(remote))
        *addresses =
            (struct remote_addresses){ { { .ip = ip_from_v4("\x7f\0\0\1") }, { .ip = { { [15] = 1 } } } },
                                       2 };
    else
        return look_up(host->name, addresses, error);
    return true;
}

bool remote_find_addresses(const struct remote *remote, struct remote_addresses *addresses,
                           struct error *error)
{
    addresses->count = 0;
    bool ok = find_ips(remote, addresses, error);
    for (size_t i = 0; i < addresses->count; i++)
        addresses->items[i].port = remote->origin.port;
    return ok;
}

static millis patience_of(const struct remote *remote)
{
    return remote->limits.patience ? remote->limits.patience : CONNECT_PATIENCE;
}

static bool dial(struct admin_connection *connection, const struct remote *remote, struct error *error)
{
    struct remote_addresses addresses = { 0 };
    if (!remote_find_addresses(remote, &addresses, error))
        return false;
    for (size_t i = 0; i < addresses.count; i++) {
        const struct endpoint *address =
            &addresses.items[(remote->limits.first_address + i) % addresses.count];
        int fd = socket_connect_within(address, (int)(patience_of(remote) / (millis)addresses.count));
        if (fd >= 0)
            return (connection->stream = stream_new(&connection->loop, fd)) || FAIL(error, "out of memory");
        if (i == 0)
            error_format_errno(error, "cannot connect to %s", remote->url);
    }
    return false;
}

static bool explain_handshake(const struct stream *stream, const struct remote *remote, struct error *error)
{
    long verdict = SSL_get_verify_result(stream_tls(stream));
    bool names_another = verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH;
    bool is_untimely = verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
    if (verdict != X509_V_OK)
        return FAIL(error, "the certificate of %s is refused: %s%s", remote->url,
                    X509_verify_cert_error_string(verdict),
                    names_another || is_untimely ? "" : "; give its CA with --server-ca");
    const char *cause = stream_tls_failure(stream);
    if (!cause)
        cause = stream_input_state(stream) == INPUT_OPEN ? "it did not answer in time" : "it hung up";
    return FAIL(error, "there is no TLS with %s (%s); is that an admin port with admin_cert?", remote->url,
                cause);
}

static bool shake_hands(struct admin_connection *connection, const struct remote *remote,
                        const struct tls *tls, struct error *error)
{
    SSL *ssl = tls_connect(tls, &remote->origin.host, false);
    if (!ssl)
        return FAIL(error, "out of memory");
    stream_start_tls(connection->stream, ssl);
    millis deadline = clock_steady() + patience_of(remote);
    while (stream_is_handshaking(connection->stream) && admin_connection_wait(connection, deadline))
        continue;
    return (!stream_is_handshaking(connection->stream) &&
            stream_input_state(connection->stream) == INPUT_OPEN) ||
           explain_handshake(connection->stream, remote, error);
}

/* It only ends the loop's turn, so that deadlines are looked at. */
static void on_tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    (void)context;
}

static bool start_loop(struct admin_connection *connection, struct error *error)
{
    if (loop_init(&connection->loop))
        connection->tick = event_new(connection->loop.base, -1, EV_PERSIST, on_tick, NULL);
    if (!connection->tick || event_add(connection->tick, &(struct timeval){ .tv_usec = TICK_US }) != 0)
        return FAIL(error, "cannot set up the event loop");
    return true;
}

bool admin_connection_adopt(struct admin_connection *connection, int fd, struct error *error)
{
    *connection = (struct admin_connection){ 0 };
    bool ok = evutil_make_socket_nonblocking(fd) == 0 || FAIL_ERRNO(error, "cannot use the admin socket");
    if (!ok || !start_loop(connection, error)) {
        close(fd);
        return false;
    }
    connection->stream = stream_new(&connection->loop, fd);
    return connection->stream || FAIL(error, "out of memory");
}

bool admin_connection_open(struct admin_connection *connection, const struct remote *remote,
                           struct error *error)
{
    *connection = (struct admin_connection){ .remote = remote };
    if (!start_loop(connection, error))
        return false;
    if (!remote->origin.tls)
        return dial(connection, remote, error);
    if (remote->limits.tls)
        return dial(connection, remote, error) && shake_hands(connection, remote, remote->limits.tls, error);
    struct tls *tls = tls_new_client(remote->roots, error);
    bool ok = tls && dial(connection, remote, error) && shake_hands(connection, remote, tls, error);
    tls_free(tls);
    return ok;
}

bool admin_connection_wait(struct admin_connection *connection, millis deadline)
{
    loop_settle(&connection->loop);
    if (stream_input_state(connection->stream) != INPUT_OPEN)
        return false;
    /* A command that was suspended past its deadline still reads the answer that has been waiting. */
    size_t before = stream_input(connection->stream).len;
    loop_turn(&connection->loop);
    return clock_steady() < deadline || stream_input(connection->stream).len > before;
}

void admin_connection_close(struct admin_connection *connection)
{
    if (connection->stream) {
        stream_close(connection->stream);
        loop_settle(&connection->loop);
    }
    if (connection->tick)
        event_free(connection->tick);
    loop_destroy(&connection->loop);
}
