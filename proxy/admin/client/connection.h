/* One connection from a command to an admin port. Each call blocks, up to a deadline. */
#pragma once

#include "keygate/admin/remote.h"
#include "keygate/net/stream.h"

struct admin_connection {
    struct loop loop;
    struct event *tick;
    struct stream *stream;
};

/* RFC 6761, section 6.3: `localhost` is never looked up. */
bool remote_is_loopback(const struct remote *remote);

/* Connects, and verifies the server. Call admin_connection_close() whatever happens. */
MUST_USE bool admin_connection_open(struct admin_connection *connection, const struct remote *remote,
                                    struct error *error);
/* Sends and receives for a moment. False once the input has ended, or the time is up. */
MUST_USE bool admin_connection_wait(struct admin_connection *connection, millis deadline);
void admin_connection_close(struct admin_connection *connection);
