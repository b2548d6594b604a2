/* A connection from a sandbox: its phases, its CONNECT and its deadlines. */
#pragma once

#include "gateway/exchange/exchange.h"

#include "keygate/http/h1_body.h"
#include "keygate/http/socks.h"
#include "keygate/net/workers.h"

/* The HTTP/1.1 side, for the request that is being read or answered. */
struct client_h1 {
    struct downstream side;
    struct h1_scanner scanner;
    struct h1_body body;
    bool busy; /* from a whole head until its body is read and its response has left */
    bool body_read, responded, response_ended;
    bool http10, keep_alive, owes_continue, sends_chunks, framed;
};

struct client_relay {
    struct downstream side;
    bool input_ended, response_ended, mutes_body;
};

enum client_phase {
    CLIENT_AWAITING_TLS, /* these two only with `listen_cert` */
    CLIENT_PROXY_HANDSHAKE,
    CLIENT_NEW,
    CLIENT_SOCKS_GREETING,
    CLIENT_SOCKS_LOGIN,
    CLIENT_SOCKS_REQUEST,
    CLIENT_TUNNEL_OPENED, /* its CONNECT is accepted, to be intercepted */
    CLIENT_HANDSHAKE,
    CLIENT_HTTP,
    CLIENT_H2,
    CLIENT_RELAY,
    CLIENT_CLOSING,
};

struct client {
    struct link link, stranger_link;
    struct task pump, release;
    struct caller caller;
    struct ip peer;
    struct stream *stream; /* NULL once closed */
    enum client_phase phase;
    bool idle; /* between requests, with no byte of the next */
    millis idle_since;
    millis deadline; /* NEVER while an exchange keeps the time */

    bool speaks_socks, in_tunnel;
    struct origin tunnel;
    bool is_jailed;      /* so its sandbox is known, whatever login it gives */
    uint64_t run_serial; /* the sandbox's when the connection came from a remote run; otherwise 0 */
    bool over_limit;
    struct refusal fault; /* every request on this connection gets it */

    struct client_h1 h1;
    struct client_h2 *h2;
    struct client_relay relay;
};

/* `inmate` is the sandbox in whose jail the connection was made, or NULL. */
void client_accept(struct gateway *gateway, int fd, const struct endpoint *peer, struct sandbox *inmate);
/* Takes a connection of a remote run. The tag is its sandbox, with a reference that this gives back. */
void client_adopt(struct gateway *gateway, const struct passed_stream *passed);
void client_tick(struct client *client, millis now);
/* Discards what is still queued for a sandbox that may no longer receive it. */
void client_review(struct client *client, millis wall_time);
/* Resets the connection, and ends any exchange on it with `end`. */
void client_abort(struct client *client, enum end end);

/* For the protocol sides. */
void client_schedule(struct client *client);
/* Like client_schedule(), but in a later turn, once the sandbox has time. */
void client_postpone(struct client *client);
/* Handles a head: a CONNECT opens the tunnel, and anything else opens an exchange on `side`. */
void client_take_request(struct client *client, struct request_parts *parts, struct downstream *side);
/* Follows a CONNECT to `client->tunnel`: through a tunnel rule, or else into interception. */
void client_connect(struct client *client);
/* Says that the CONNECT has succeeded, in HTTP or in SOCKS. */
void client_accept_connect(struct client *client);
/* Sends what is left and closes. Unless `complete`, TLS ends in a way that tells the client of a failure. */
void client_finish(struct client *client, bool complete);
/* Whether the process is on its way out, and need not wait for another request on this connection. */
bool client_is_dismissed(const struct client *client, millis now);
/* Starts the clock: on a head that has begun to arrive, or on idleness. */
void client_expect_request(struct client *client, bool begun);

/* login.c */
/* Counts the connection against the sandbox. False if it is too far past the limit even for a refusal in TLS.
 */
MUST_USE bool client_seat(struct client *client, struct sandbox *sandbox);
void client_unseat(struct client *client);
MUST_USE struct refusal client_lack_of_room(const struct client *client);
/* `login` is NAME:TOKEN, or empty. `*offered` says whether the fields had a login at all. */
MUST_USE struct refusal client_log_in(struct client *client, struct slice login);
MUST_USE struct refusal client_log_in_by_header(struct client *client, struct fields fields, bool *offered);

/* intercept.c */
void client_enter_tunnel(struct client *client);
void client_check_handshake(struct client *client);

/* h1.c */
void client_h1_init(struct client *client);
void client_h1_pump(struct client *client);
/* Answers a head that did not arrive in time. */
void client_h1_time_out(struct client *client);

/* h2.c. After starting, whatever the outcome, call client_h2_stop(), which takes any client. */
MUST_USE bool client_h2_start(struct client *client);
void client_h2_pump(struct client *client);
void client_h2_tick(struct client *client, millis now);
/* Whether whole responses may still be waiting in the connection's queue, where resetting a stream cannot
 * reach. */
bool client_h2_has_backlog(struct client *client);
void client_h2_stop(struct client *client, enum end end);

/* relay.c */
MUST_USE struct downstream *client_relay_start(struct client *client);
void client_relay_pump(struct client *client);

/* tls.c */
void client_tls_begin(struct client *client);
void client_tls_check(struct client *client);

/* socks.c. Takes at most one message. */
void client_socks_pump(struct client *client);
