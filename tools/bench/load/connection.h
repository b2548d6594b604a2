/* One non-blocking client connection: TCP, CONNECT if the script has one, TLS, then a request at a
 * time in each lane. HTTP/1.1 has only lane 0. Any failure ends the program, because a run with a failed
 * request measures nothing. */
#pragma once

#include "response.h"
#include "script.h"
#include "streams.h"

enum connection_state {
    CONNECTION_CLOSED,
    CONNECTION_ASKING_FOR_TUNNEL,
    CONNECTION_AWAITING_TUNNEL,
    CONNECTION_SHAKING_HANDS,
    CONNECTION_SENDING,
    CONNECTION_RECEIVING,
    CONNECTION_IDLE,
    CONNECTION_MULTIPLEXING, /* HTTP/2 stays here from the handshake on. */
};

struct connection {
    enum connection_state state;
    const struct script *script;
    int socket;
    SSL *tls;
    struct response response;
    struct streams *streams; /* NULL unless multiplexing. */
    size_t answered_lane;
};

/* Starts to connect. The first request follows by itself. */
void connection_open(struct connection *connection, const struct script *script);

/* Starts another request in an idle lane. */
void connection_request(struct connection *connection, size_t lane);

/* Call on every edge of the socket's readiness. Returns true when a response has just been
 * completed, which leaves `answered_lane` idle. While multiplexing, call again until it returns false. */
bool connection_advance(struct connection *connection);

/* Does nothing to a connection that is closed already. */
void connection_close(struct connection *connection);
