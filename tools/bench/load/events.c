#include "events.h"

#include "connection.h"

#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_MILLISECONDS = 20000 };

static const char head[] = "HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n";

struct events {
    struct options options;
    struct script script;
    struct connection connection;
    int listener; /* The origin connects here for each reply. */
    int feed;     /* That connection, or -1. */
};

static void await(int descriptor, short what)
{
    if (poll(&(struct pollfd){ .fd = descriptor, .events = what }, 1, PATIENCE_MILLISECONDS) != 1)
        errx(EXIT_FAILURE, "the stream of events has stalled");
}

static int listen_anywhere(uint16_t *port)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address }))
        err(EXIT_FAILURE, "cannot listen for the origin");
    *port = ntohs(address.sin_port);
    return listener;
}

static void feed(const struct events *events, const char *text)
{
    if (write(events->feed, text, strlen(text)) != (ssize_t)strlen(text))
        err(EXIT_FAILURE, "cannot feed the origin");
}

/* Reads from the proxy until `ending` has come, and returns the status if a head came too. */
static size_t receive_until(struct events *events, const char *ending)
{
    char bytes[RESPONSE_MAX_HEAD + 1] = "";
    for (size_t length = 0; !strstr(bytes, ending);) {
        if (!SSL_has_pending(events->connection.tls))
            await(events->connection.socket, POLLIN);
        int count = SSL_read(events->connection.tls, bytes + length, (int)(RESPONSE_MAX_HEAD - length));
        if (count <= 0 && SSL_get_error(events->connection.tls, count) != SSL_ERROR_WANT_READ)
            errx(EXIT_FAILURE, "the stream of events has ended");
        length += count > 0 ? (size_t)count : 0;
    }
    static const char version[] = "HTTP/1.1 ";
    return strncmp(bytes, version, strlen(version)) == 0 ? strtoul(bytes + strlen(version), NULL, 10) : 0;
}

/* No head or chunk's framing holds two bare line feeds. */
static void pass_event(struct events *events)
{
    feed(events, events->options.event);
    receive_until(events, "\n\n");
}

/* Waits until the origin asks for the reply. If the proxy or the origin answers first, that is a refusal. */
static void await_origin(struct events *events)
{
    struct pollfd both[] = { { .fd = events->listener, .events = POLLIN },
                             { .fd = events->connection.socket, .events = POLLIN } };
    while (!both[0].revents) {
        if (poll(both, 2, PATIENCE_MILLISECONDS) < 1)
            errx(EXIT_FAILURE, "the request has not reached the origin");
        char byte = 0;
        if (both[1].revents && SSL_peek(events->connection.tls, &byte, 1) > 0)
            errx(EXIT_FAILURE, "status %zu", receive_until(events, "\r\n\r\n"));
    }
}

/* Finishes sending the request that has been started, and feeds the head of its reply. */
static void begin_reply(struct events *events)
{
    struct connection *connection = &events->connection;
    while (connection->state != CONNECTION_RECEIVING) {
        bool writes = connection->state == CONNECTION_ASKING_FOR_TUNNEL || SSL_want_write(connection->tls);
        await(connection->socket, writes ? POLLOUT : POLLIN);
        connection_advance(connection);
    }
    await_origin(events);
    events->feed = accept4(events->listener, NULL, NULL, SOCK_CLOEXEC);
    /* Closing a socket with unread bytes would reset it. */
    char request[RESPONSE_MAX_HEAD];
    if (read(events->feed, request, sizeof request) <= 0)
        err(EXIT_FAILURE, "cannot hear the origin");
    feed(events, head);
}

/* Each event leaves when the last has arrived, so every proxy relays them one by one, as from a real model.
 */
static void pass_reply(struct events *events)
{
    begin_reply(events);
    for (size_t i = 0; i < events->options.events; i++)
        pass_event(events);
    close(events->feed);
    events->feed = -1;
    receive_until(events, "0\r\n\r\n");
}

struct events *events_open(const struct options *options)
{
    struct events *events = calloc(1, sizeof *events);
    if (!events)
        err(EXIT_FAILURE, "cannot hold the stream");
    events->options = *options;
    events->listener = listen_anywhere(&events->options.feed_port);
    events->script = script_prepare(&events->options);
    connection_open(&events->connection, &events->script);
    await(events->connection.socket, POLLOUT);
    connection_advance(&events->connection);
    if (options->mode == MODE_CALLS) {
        pass_reply(events);
    } else {
        begin_reply(events);
        pass_event(events);
    }
    return events;
}

double events_run(struct events *events, double seconds, struct tally *tally)
{
    double start = tally_now(), sent = start;
    while (sent < start + seconds) {
        if (events->options.mode == MODE_CALLS) {
            connection_request(&events->connection, 0);
            pass_reply(events);
        } else {
            pass_event(events);
        }
        double arrived = tally_now();
        tally_add(tally, arrived - sent);
        sent = arrived;
    }
    return sent - start;
}

void events_free(struct events *events)
{
    connection_close(&events->connection);
    if (events->feed >= 0)
        close(events->feed);
    close(events->listener);
    script_release(&events->script);
    free(events);
}
