/* The command line's HTTP client: one request and its response, over the admin socket or an admin port. */
#pragma once

#include "connection.h"

enum { ADMIN_MESSAGE_MAX = 1024 * 1024 * 1024 };

/* The error for a server on the admin socket that did not answer. */
#define NO_LOCAL_ANSWER "the server gave no answer, so the command may not have taken effect; run it again"

/* Sends the call, sets the response's status and appends its body. False unless a whole response came. */
MUST_USE bool admin_round_trip(struct admin_connection *connection, const struct admin_call *call,
                               int *status, struct buffer *body, struct error *error);
/* Reads the response to a request that has been written. False unless it is whole by the deadline. */
MUST_USE bool admin_read_response(struct admin_connection *connection, millis deadline, int *status,
                                  struct buffer *body);
