#include "keygate/net/socket.h"
#include "keygate/os/listeners.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RESERVED_DESCRIPTORS = 24, OTHER_DESCRIPTORS = 64 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static union address to_address(const struct endpoint *endpoint)
{
    union address address = { .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(endpoint->port) } };
    if (ip_is_v4(&endpoint->ip)) {
        address.v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(endpoint->port) };
        memcpy(&address.v4.sin_addr, endpoint->ip.bytes + 12, 4);
    } else {
        memcpy(&address.v6.sin6_addr, endpoint->ip.bytes, 16);
    }
    return address;
}

bool endpoint_from_sockaddr(const struct sockaddr *address, struct endpoint *endpoint)
{
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)address;
        *endpoint = (struct endpoint){ ip_from_v4(&v4->sin_addr), ntohs(v4->sin_port) };
    } else if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)address;
        memcpy(endpoint->ip.bytes, &v6->sin6_addr, 16);
        endpoint->port = ntohs(v6->sin6_port);
    }
    return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

static bool enable(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)) == 0;
}

/* Accepted sockets inherit TCP_NODELAY from their listener. */
static int open_for(const union address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        enable(fd, IPPROTO_TCP, TCP_NODELAY);
    return fd;
}

static int give_up(int fd)
{
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    return -1;
}

/* Traffic leaves the last descriptors alone, so that a flood cannot keep a revocation or the log out. */
static bool leaves_reserve(int fd)
{
    struct rlimit limit;
    if (fd >= 0 &&
        (getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd + RESERVED_DESCRIPTORS < limit.rlim_cur))
        return true;
    if (fd >= 0)
        errno = EMFILE;
    return false;
}

size_t socket_allowance(void)
{
    struct rlimit limit = { .rlim_cur = 1024 };
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur - size_min(limit.rlim_cur / 2, OTHER_DESCRIPTORS);
}

int socket_listen(struct endpoint *endpoint)
{
    union address address = to_address(endpoint);
    int fd = open_for(&address);
    bool ok = fd >= 0 && enable(fd, SOL_SOCKET, SO_REUSEADDR) &&
              (ip_is_v4(&endpoint->ip) || enable(fd, IPPROTO_IPV6, IPV6_V6ONLY)) &&
              bind(fd, &address.any, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0 &&
              getsockname(fd, &address.any, &(socklen_t){ sizeof address }) == 0 &&
              endpoint_from_sockaddr(&address.any, endpoint);
    return ok ? fd : give_up(fd);
}

static struct listener_entry name_for(const char *purpose, const struct endpoint *endpoint)
{
    struct listener_entry entry = { .fd = -1 };
    snprintf(entry.name, sizeof entry.name, "%s %s", purpose, endpoint_format(endpoint).text);
    return entry;
}

bool socket_is_inherited(const char *purpose, const struct endpoint *endpoint)
{
    return listeners_have_inherited(name_for(purpose, endpoint).name);
}

bool socket_reserve(const char *purpose, struct endpoint endpoint)
{
    struct listener_entry entry = name_for(purpose, &endpoint);
    if (listeners_have_inherited(entry.name))
        return true;
    int fd = socket_listen(&endpoint);
    return fd >= 0 && listeners_inherit(slice_of(entry.name), fd);
}

int socket_listen_lasting(const char *purpose, struct endpoint *endpoint)
{
    struct listener_entry entry = name_for(purpose, endpoint);
    union address address = { .v6 = { 0 } };
    int fd = listeners_take(entry.name);
    if (fd < 0)
        return listeners_note(entry.name, socket_listen(endpoint));
    bool ok = getsockname(fd, &address.any, &(socklen_t){ sizeof address }) == 0 &&
              endpoint_from_sockaddr(&address.any, endpoint);
    return ok ? fd : give_up(fd);
}

bool socket_may_bind(const struct ip *ip)
{
    union address address = to_address(&(struct endpoint){ *ip, 0 });
    int fd = open_for(&address);
    bool ok = (fd >= 0 && bind(fd, &address.any, sizeof address) == 0) ||
              (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT);
    if (fd >= 0)
        close(fd);
    return ok;
}

int socket_accept(int listener, struct endpoint *peer)
{
    union address address = { .v6 = { 0 } };
    int fd = accept4(listener, &address.any, &(socklen_t){ sizeof address }, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return leaves_reserve(fd) && endpoint_from_sockaddr(&address.any, peer) ? fd : give_up(fd);
}

int socket_connect(const struct endpoint *endpoint)
{
    union address address = to_address(endpoint);
    int fd = open_for(&address);
    return leaves_reserve(fd) && (connect(fd, &address.any, sizeof address) == 0 || errno == EINPROGRESS)
               ? fd
               : give_up(fd);
}

void socket_limit_receive_buffer(int fd)
{
    /* That buffer carries 1 GB/s at that round trip. */
    enum { NEAR_MICROSECONDS = 250, BUFFER_BYTES = 256 * 1024 };
    struct tcp_info info = { .tcpi_min_rtt = UINT32_MAX };
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) == 0 &&
        info.tcpi_min_rtt < NEAR_MICROSECONDS)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ BUFFER_BYTES }, sizeof(int));
}

int socket_connect_within(const struct endpoint *endpoint, int patience_ms)
{
    int fd = socket_connect(endpoint), cause = ETIMEDOUT;
    if (fd < 0)
        return -1;
    if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, patience_ms) == 1)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    if (cause == 0)
        return fd;
    close(fd);
    errno = cause;
    return -1;
}

void socket_keep_alive(int fd)
{
    enum { IDLE_SECONDS = 20, PROBE_SECONDS = 10, PROBES = 4 };
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ IDLE_SECONDS }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ PROBE_SECONDS }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){ PROBES }, sizeof(int));
}

void socket_reset(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
    close(fd);
}

/* Only an address of this machine can be bound. When in doubt, it is one. */
static bool is_local(const struct ip *ip)
{
    union address address = to_address(&(struct endpoint){ *ip, 0 });
    int fd = open_for(&address);
    bool local = fd < 0 || bind(fd, &address.any, sizeof address) == 0 || errno != EADDRNOTAVAIL;
    give_up(fd);
    return local;
}

bool socket_leads_to(const struct endpoint *target, const struct endpoint *listener)
{
    if (target->port != listener->port || ip_is_v4(&target->ip) != ip_is_v4(&listener->ip))
        return false;
    return ip_is_unspecified(&listener->ip) ? is_local(&target->ip) : ip_equal(&target->ip, &listener->ip);
}
