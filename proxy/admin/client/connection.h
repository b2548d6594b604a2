/* One connection from a command to a server's admin socket or port. Each call blocks, up to a deadline. */
#pragma once

#include "keygate/admin/remote.h"
#include "keygate/net/stream.h"

struct admin_connection {
    struct loop loop;
    struct event *tick;
    struct stream *stream;
    const struct remote *remote; /* NULL on the admin socket */
};

/* Connects to an admin port, and verifies the server. Call admin_connection_close() whatever happens. */
MUST_USE bool admin_connection_open(struct admin_connection *connection, const struct remote *remote,
                                    struct error *error);
/* Takes over `fd`, which is connected to the admin socket. Call admin_connection_close() whatever happens. */
MUST_USE bool admin_connection_adopt(struct admin_connection *connection, int fd, struct error *error);
/* Sends and receives for a moment. False once the input has ended, or the deadline has passed. */
MUST_USE bool admin_connection_wait(struct admin_connection *connection, millis deadline);
/* Closes the socket, and frees the connection's memory. */
void admin_connection_close(struct admin_connection *connection);
