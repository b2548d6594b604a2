/* For the commands that cannot work without a server. */
#pragma once

#include "command.h"

/*
 * Connects to the socket for runs, first starting a server if none answers there. It prints any failure. A
 * remote home needs neither, and `*channel` is then -1.
 */
MUST_USE enum status server_connect(const struct home *home, int *channel);
/* stop.c. Signals the server at the other end of `socket`, and waits until it has ended. */
MUST_USE bool server_stop(int socket, struct error *error);
