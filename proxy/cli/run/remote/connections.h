/* What the acceptor's thread and its connections share. */
#pragma once

#include "internal.h"

#include "keygate/http/h1.h"
#include "keygate/net/stream.h"
#include "keygate/net/timer.h"

#include <openssl/ssl.h>

struct acceptor {
    struct remote_run *run;
    pthread_t thread;
    bool has_thread;
    struct loop loop;
    struct timer tick;
    struct event *acceptable;
    struct list connections;
    size_t opening;                /* how many of them are connecting to the server */
    millis attempts_counted_until; /* each attempt moves it on; it may be only so far ahead of the clock */
    size_t next_address;           /* rises when one fails */
    SSL_SESSION *session;          /* to resume, or NULL */
};

struct jail_connection {
    struct link link;
    struct acceptor *acceptor;
    struct task advance;
    struct stream *jail;
    struct stream *target; /* to the server or the loopback; or NULL */
    enum { READING, WAITING, HANDSHAKING, UPGRADING, OPEN, CLOSING } phase;
    struct h1_scanner scanner;
    size_t connect_len;  /* of the CONNECT with which the jail began, or 0 */
    uint16_t local_port; /* where it ends on this machine, or 0 */
    size_t address;      /* the acceptor's next_address, when this last dialled */
    unsigned failures;
    bool jail_has_ended, target_has_ended;
    millis began_at; /* when the jail had said what it wants, on the steady clock */
    millis due;      /* when the present wait or attempt ends */
};

static inline bool jail_connection_is_opening(const struct jail_connection *connection)
{
    return connection->phase == HANDSHAKING || connection->phase == UPGRADING;
}

static inline bool stream_is_broken(const struct stream *stream)
{
    return stream_input_state(stream) == INPUT_BROKEN || stream_output_failed(stream);
}

/* connection.c */
/* Takes over `fd`, which the jail has connected to. */
void jail_connection_open(struct acceptor *acceptor, int fd);
/* Takes over `fd`, which may be -1, as the target. */
MUST_USE bool jail_connection_take_target(struct jail_connection *connection, int fd);
/* Resets the target, if there is one. */
void jail_connection_drop_target(struct jail_connection *connection);
/* Gives its place among those that are opening to the oldest that waits for one. */
void jail_connection_stop_opening(struct jail_connection *connection);
/* Answers the jail's client in the server's place, and closes. */
void jail_connection_refuse(struct jail_connection *connection, int status, const char *why);
/* Sees to deadlines and retries. */
void jail_connections_tick(struct acceptor *acceptor);
/* Resets them all. */
void jail_connections_abort(struct acceptor *acceptor);

/* upgrade.c. Takes a connection that is for the server as far from WAITING towards OPEN as it can go now. */
void upgrade_advance(struct jail_connection *connection);
