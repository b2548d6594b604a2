/* Carrying bytes between two connections. An end is passed on as an end, and a failure as a reset. */
#include "keygate/http/h1.h"
#include "keygate/jail/jail.h"
#include "keygate/jail/relay.h"

#include "keygate/net/socket.h"

#include <errno.h>
#include <event2/event.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PIECE = 64 * 1024, PORT_BYTES = 2, OPENING_SECONDS = 10 };

struct side {
    int fd;
    struct event *event;
    struct buffer input; /* what it has sent, and the other side has yet to take */
    bool has_ended, end_is_passed;
};

struct pair {
    struct event_base *base;
    struct side near, far;
    enum { AWAITS_PASSWORD, CONNECTS_BY_IPV4, CONNECTS_BY_IPV6, AWAITS_GRANT, IS_OPEN } phase;
    struct slice password;
    uint16_t port;
};

static void close_side(struct side *side, bool is_orderly)
{
    if (side->event)
        event_free(side->event);
    if (side->fd >= 0 && is_orderly)
        close(side->fd);
    else if (side->fd >= 0)
        socket_reset(side->fd);
    buffer_free(&side->input);
    *side = (struct side){ .fd = -1 };
}

static void close_pair(struct pair *pair, bool is_orderly)
{
    close_side(&pair->near, is_orderly);
    close_side(&pair->far, is_orderly);
    free(pair);
}

static bool receive(struct side *side)
{
    char *room = side->has_ended || side->input.len >= PIECE ? NULL : buffer_reserve(&side->input, PIECE);
    ssize_t len = room ? recv(side->fd, room, PIECE, 0) : -1;
    if (len >= 0)
        buffer_commit(&side->input, (size_t)len);
    side->has_ended |= len == 0;
    return !side->input.failed && (!room || len >= 0 || errno == EAGAIN);
}

static bool pass(struct side *from, const struct side *to)
{
    struct slice bytes = buffer_slice(&from->input);
    ssize_t sent = bytes.len > 0 ? send(to->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return errno == EAGAIN;
    buffer_consume(&from->input, (size_t)sent);
    if (from->input.len == 0)
        buffer_free(&from->input);
    if (from->input.len == 0 && from->has_ended && !from->end_is_passed) {
        shutdown(to->fd, SHUT_WR);
        from->end_is_passed = true;
    }
    return true;
}

static bool connect_to_jail(struct pair *pair, bool by_ipv6)
{
    struct ip loopback = by_ipv6 ? (struct ip){ { [15] = 1 } } : ip_from_v4("\x7f\0\0\1");
    close_side(&pair->far, true);
    pair->far.fd = socket_connect(&(struct endpoint){ loopback, pair->port });
    pair->phase = by_ipv6 ? CONNECTS_BY_IPV6 : CONNECTS_BY_IPV4;
    return pair->far.fd >= 0;
}

static bool take_password(struct pair *pair)
{
    struct slice rest = buffer_slice(&pair->near.input), given;
    uint64_t port;
    if (!slice_take(&rest, pair->password.len, &given) || !slice_take_number(&rest, PORT_BYTES, &port))
        return !pair->near.has_ended;
    if (CRYPTO_memcmp(given.ptr, pair->password.ptr, given.len) != 0)
        return false;
    buffer_consume(&pair->near.input, given.len + PORT_BYTES);
    pair->port = (uint16_t)port;
    return connect_to_jail(pair, false) || connect_to_jail(pair, true);
}

/* A server that listens on `localhost` may have taken either address. */
static bool check_connection(struct pair *pair)
{
    int failure = 0;
    getsockopt(pair->far.fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure });
    if (failure)
        return pair->phase == CONNECTS_BY_IPV4 && connect_to_jail(pair, true);
    pair->phase = IS_OPEN;
    return true;
}

static bool take_grant(struct pair *pair)
{
    struct slice reply = buffer_slice(&pair->far.input);
    struct h1_response head;
    enum parsed parsed = h1_take_response_head(&reply, &head);
    if (parsed == PARSED_NEEDS_MORE)
        return !pair->far.has_ended;
    buffer_consume(&pair->far.input, pair->far.input.len - reply.len);
    pair->phase = IS_OPEN;
    return parsed == PARSED_DONE && head.response.status == 200;
}

static bool advance(struct pair *pair, int ready)
{
    if (pair->phase == AWAITS_PASSWORD)
        return receive(&pair->near) && take_password(pair);
    if (pair->phase == CONNECTS_BY_IPV4 || pair->phase == CONNECTS_BY_IPV6)
        return ready != pair->far.fd || check_connection(pair);
    if (!receive(&pair->far) || (pair->phase == AWAITS_GRANT && !take_grant(pair)))
        return false;
    if (pair->phase == AWAITS_GRANT)
        return true;
    return receive(&pair->near) && pass(&pair->near, &pair->far) && pass(&pair->far, &pair->near);
}

static void on_ready(evutil_socket_t fd, short events, void *context);

static bool await(struct pair *pair, struct side *side, bool reads, bool writes)
{
    short events = (short)((reads && !side->has_ended && side->input.len < PIECE ? EV_READ : 0) |
                           (writes ? EV_WRITE : 0));
    if (side->event)
        event_free(side->event);
    side->event = events ? event_new(pair->base, side->fd, events, on_ready, pair) : NULL;
    return !events ||
           (side->event && event_add(side->event, pair->phase == AWAITS_PASSWORD
                                                      ? &(struct timeval){ .tv_sec = OPENING_SECONDS }
                                                      : NULL) == 0);
}

static void go_on(struct pair *pair, bool ok)
{
    bool is_open = pair->phase == IS_OPEN;
    bool connects = pair->phase == CONNECTS_BY_IPV4 || pair->phase == CONNECTS_BY_IPV6;
    ok = ok &&
         await(pair, &pair->near, is_open || pair->phase == AWAITS_PASSWORD,
               is_open && pair->far.input.len > 0) &&
         await(pair, &pair->far, is_open || pair->phase == AWAITS_GRANT,
               connects || (is_open && pair->near.input.len > 0));
    if (!ok || (pair->near.end_is_passed && pair->far.end_is_passed))
        close_pair(pair, ok);
}

static void on_ready(evutil_socket_t fd, short events, void *context)
{
    go_on(context, !(events & EV_TIMEOUT) && advance(context, fd));
}

static struct pair *open_pair(struct event_base *base, int connection)
{
    struct pair *pair = malloc(sizeof *pair);
    if (pair)
        *pair = (struct pair){ .base = base, .near.fd = connection, .far.fd = -1 };
    else
        socket_reset(connection);
    return pair;
}

/* On loopback a connection is made, and takes a short head, at once; unless the proxy's backlog is full. */
void relay_to_proxy(struct event_base *base, int connection, const char *target, struct slice opening)
{
    struct pair *pair = open_pair(base, connection);
    struct endpoint proxy;
    struct buffer head = { 0 };
    if (!pair)
        return;
    pair->phase = AWAITS_GRANT;
    buffer_add(&pair->near.input, opening);
    buffer_printf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
    go_on(pair, endpoint_parse(SLICE(JAIL_PROXY), &proxy) && (pair->far.fd = socket_connect(&proxy)) >= 0 &&
                    poll(&(struct pollfd){ pair->far.fd, POLLOUT, 0 }, 1, OPENING_SECONDS * 1000) > 0 &&
                    file_write_all(pair->far.fd, buffer_slice(&head)));
    buffer_free(&head);
}

void relay_to_jail(struct event_base *base, int connection, struct slice password)
{
    struct pair *pair = open_pair(base, connection);
    if (!pair)
        return;
    pair->password = password;
    go_on(pair, true);
}
