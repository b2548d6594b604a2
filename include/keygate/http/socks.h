/* The server's side of SOCKS5 (RFC 1928), with a user name and password (RFC 1929). */
#pragma once

#include "keygate/http/host.h"
#include "keygate/http/parsed.h"

enum { SOCKS_VERSION = 5 };

enum socks_method { SOCKS_NO_LOGIN = 0, SOCKS_LOGIN = 2, SOCKS_NO_METHOD = 0xff };

enum socks_reply {
    SOCKS_SUCCEEDED = 0,
    SOCKS_FAILED = 1,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_UNREACHABLE = 4,
    SOCKS_UNKNOWN_COMMAND = 7,
};

struct socks_request {
    bool connects;        /* and does not ask to bind, or for UDP */
    struct origin target; /* port 0 if it is not valid */
};

/* Takes the client's first message. `methods` has a byte for each method that it offers. */
MUST_USE enum parsed socks_take_greeting(struct slice *input, struct slice *methods);
/* Takes the message with the user name and password. */
MUST_USE enum parsed socks_take_login(struct slice *input, struct slice *user, struct slice *password);
/* Takes the message that says where to connect. */
MUST_USE enum parsed socks_take_request(struct slice *input, struct socks_request *request);

/* Appends the answer to the greeting. */
void socks_write_method(enum socks_method method, struct buffer *out);
/* Appends the answer to the login. */
void socks_write_login_result(bool accepted, struct buffer *out);
/* Appends the answer to the request. */
void socks_write_reply(enum socks_reply reply, struct buffer *out);
