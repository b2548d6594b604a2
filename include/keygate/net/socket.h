/* Non-blocking TCP sockets, addressed by `struct endpoint`. Each gives -1 with errno set on failure. */
#pragma once

#include "keygate/base/ip.h"

/* Binds and listens. Fills in the port if it was 0. */
MUST_USE int socket_listen(struct endpoint *endpoint);
/* The same for a listener that outlasts a restart (os/listeners.h). `purpose` is a word for what it serves.
 */
MUST_USE int socket_listen_lasting(const char *purpose, struct endpoint *endpoint);
/* Whether socket_listen_lasting() would take over a socket of the last process. */
bool socket_is_inherited(const char *purpose, const struct endpoint *endpoint);
/* Listens ahead of need, unless that socket is inherited, and keeps it for socket_listen_lasting(). */
MUST_USE bool socket_reserve(const char *purpose, struct endpoint endpoint);
/* False if the address is known to be none of this machine's. */
bool socket_may_bind(const struct ip *ip);
MUST_USE int socket_accept(int listener, struct endpoint *peer);
/* The connection is made, or has failed, once the socket is writable. In a server, only the dialler calls
 * this. */
MUST_USE int socket_connect(const struct endpoint *endpoint);
/* For a command: waits until the connection is made. */
MUST_USE int socket_connect_within(const struct endpoint *endpoint, int patience_ms);
/* Has the kernel notice within about a minute that the peer of an idle connection has gone. */
void socket_keep_alive(int fd);
/* Closes with a reset, so that the kernel discards what it has not sent. */
void socket_reset(int fd);

/* Whether a connection to `target` would arrive at a socket that listens on `listener`. */
bool socket_leads_to(const struct endpoint *target, const struct endpoint *listener);

struct sockaddr;
/* False for anything but IPv4 and IPv6. */
MUST_USE bool endpoint_from_sockaddr(const struct sockaddr *address, struct endpoint *endpoint);

/* About how many sockets the process's limit on descriptors leaves for traffic. */
size_t socket_allowance(void);
/*
 * Keeps the kernel from growing the receive buffer to many MiB, if the peer is so near that a small one is as
 * fast.
 */
void socket_limit_receive_buffer(int fd);
