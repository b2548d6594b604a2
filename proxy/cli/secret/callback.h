/* The port on loopback to which a provider sends the browser back (RFC 8252, section 7.3). */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/error.h"

#include <jansson.h>
#include <poll.h>

/* Browsers open connections ahead, and may never use them. */
enum { VISITORS_MAX = 16 };

struct callback {
    uint16_t port;
    const char *path;                        /* to which the redirect goes */
    struct pollfd sockets[VISITORS_MAX + 1]; /* the listener is last */
    struct buffer heads[VISITORS_MAX];
    size_t visits;
};

/* Listens on `port`, or on any free port if it is 0. */
MUST_USE bool callback_open(struct callback *callback, uint16_t port, const char *path, struct error *error);
/* Sets `input`'s "code" if a redirect with this state has brought one. False if it has brought a refusal. */
MUST_USE bool callback_wait(struct callback *callback, const char *state, int timeout_ms, json_t *input,
                            struct error *error);
/* Closes the listener and every connection. */
void callback_close(struct callback *callback);
