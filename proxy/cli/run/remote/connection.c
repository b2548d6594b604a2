/*
 * One connection from the jail, and the target that it is joined to: the server, or for a shared port, this
 * machine's loopback. An end is passed on as an end, and a failure as a reset.
 */
#include "connections.h"

#include "keygate/http/socks.h"
#include "keygate/net/socket.h"

#include <stdlib.h>

/* The loopback answers at once, unless the service's queue is full. */
enum { LOOPBACK_MS = 100 };
#define CLOSING_PATIENCE (2 * SECOND)

static void schedule(void *owner)
{
    struct jail_connection *connection = owner;
    loop_defer(&connection->acceptor->loop, STAGE_WORK, &connection->advance);
}

void jail_connection_stop_opening(struct jail_connection *connection)
{
    if (!jail_connection_is_opening(connection))
        return;
    connection->acceptor->opening--;
    LIST_EACH(link, &connection->acceptor->connections) {
        struct jail_connection *other = CONTAINER_OF(link, struct jail_connection, link);
        if (other->phase == WAITING && other->due == 0 && !other->advance.link.list) {
            schedule(other);
            break;
        }
    }
}

void jail_connection_drop_target(struct jail_connection *connection)
{
    jail_connection_stop_opening(connection);
    if (connection->target)
        stream_abort(connection->target);
    connection->target = NULL;
}

static void close_both(struct jail_connection *connection, bool is_orderly)
{
    if (is_orderly && connection->target) {
        stream_close(connection->target);
        connection->target = NULL;
    }
    jail_connection_drop_target(connection);
    (is_orderly ? stream_close : stream_abort)(connection->jail);
    task_cancel(&connection->advance);
    list_remove(&connection->link);
    free(connection);
}

void jail_connection_refuse(struct jail_connection *connection, int status, const char *why)
{
    struct slice input = stream_input(connection->jail);
    if (input.len > 0 && input.ptr[0] != SOCKS_VERSION)
        buffer_printf(
            stream_output(connection->jail),
            "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\nkeygate: %s\n",
            status, status_reason(status), strlen("keygate: \n") + strlen(why), why);
    jail_connection_drop_target(connection);
    stream_finish(connection->jail, true);
    connection->phase = CLOSING;
    connection->due = clock_steady() + CLOSING_PATIENCE;
}

bool jail_connection_take_target(struct jail_connection *connection, int fd)
{
    if (fd < 0)
        return false;
    socket_keep_alive(fd);
    connection->target = stream_new(&connection->acceptor->loop, fd);
    if (connection->target)
        stream_observe(connection->target, schedule, connection);
    return connection->target != NULL;
}

/* A service that listens on `localhost` may have taken either address. */
static void dial_here(struct jail_connection *connection)
{
    const struct ip loopbacks[] = { ip_from_v4("\x7f\0\0\1"), { { [15] = 1 } } };
    if (connection->acceptor->run->is_cut_off) {
        jail_connection_refuse(connection, 403, "this sandbox is not active");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++) {
        if (jail_connection_take_target(
                connection, socket_connect_within(&(struct endpoint){ loopbacks[i], connection->local_port },
                                                  LOOPBACK_MS))) {
            stream_consume(connection->jail, connection->connect_len);
            stream_write(connection->jail, SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
            connection->phase = OPEN;
            return;
        }
    }
    jail_connection_refuse(connection, 502, "nothing answers at that port");
}

static void read_opening(struct jail_connection *connection)
{
    struct slice input = stream_input(connection->jail), method = SLICE("CONNECT "), host;
    bool may_connect = slice_starts_with(method, slice_head(input, method.len));
    if (may_connect && !h1_scan_request(&connection->scanner, input, &connection->connect_len).code &&
        connection->connect_len == 0)
        return;
    struct h1_request head;
    struct origin origin = { 0 };
    if (connection->connect_len > 0) {
        h1_parse_request(slice_head(input, connection->connect_len), &head);
        if (!head.parts.refusal.code && authority_split(head.parts.target, &host, &origin.port) &&
            host_parse(host, &origin.host))
            connection->local_port = ports_destination(&connection->acceptor->run->ports, &origin);
    }
    connection->acceptor->run->last_sent = clock_since_boot();
    connection->phase = WAITING;
    connection->began_at = clock_steady();
}

/* One piece at a time, so that a slow reader stops the sender. */
static void pass(struct stream *from, struct stream *to, bool *has_ended)
{
    struct slice bytes = stream_input(from);
    if (bytes.len > 0 && stream_is_flushed(to)) {
        stream_write(to, bytes);
        stream_consume(from, bytes.len);
    }
    if (!*has_ended && stream_input(from).len == 0 && stream_input_state(from) == INPUT_ENDED) {
        stream_end_output(to);
        *has_ended = true;
    }
}

/* False once it is closed. What came before a reset still goes to the jail, if that takes it at once. */
static bool copy_both_ways(struct jail_connection *connection)
{
    if (stream_input(connection->jail).len > 0)
        connection->acceptor->run->last_sent = clock_since_boot();
    pass(connection->jail, connection->target, &connection->jail_has_ended);
    pass(connection->target, connection->jail, &connection->target_has_ended);
    bool is_delivered = stream_is_flushed(connection->jail) && stream_input(connection->target).len == 0;
    if (connection->jail_has_ended && connection->target_has_ended && is_delivered &&
        stream_is_flushed(connection->target)) {
        close_both(connection, true);
        return false;
    }
    if (stream_is_broken(connection->target) && is_delivered) {
        close_both(connection, false);
        return false;
    }
    return true;
}

static bool is_over(const struct jail_connection *connection)
{
    bool has_ended = stream_input_state(connection->jail) != INPUT_OPEN;
    if (connection->phase == CLOSING)
        return (has_ended && stream_is_flushed(connection->jail)) || clock_steady() >= connection->due;
    return stream_is_broken(connection->jail) || (connection->phase == READING && has_ended);
}

static void advance(struct task *task)
{
    struct jail_connection *connection = CONTAINER_OF(task, struct jail_connection, advance);
    if (connection->phase == READING)
        read_opening(connection);
    if (connection->phase == WAITING && connection->local_port)
        dial_here(connection);
    else
        upgrade_advance(connection);
    if (connection->phase == OPEN && !copy_both_ways(connection))
        return;
    if (is_over(connection))
        close_both(connection, connection->phase == CLOSING);
}

void jail_connection_open(struct acceptor *acceptor, int fd)
{
    struct stream *jail = stream_new(&acceptor->loop, fd);
    struct jail_connection *connection = jail ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        if (jail)
            stream_abort(jail);
        return;
    }
    *connection = (struct jail_connection){ .acceptor = acceptor, .advance.run = advance, .jail = jail };
    list_append(&acceptor->connections, &connection->link);
    stream_observe(jail, schedule, connection);
}

static bool must_be_reset(const struct jail_connection *connection)
{
    return connection->phase == OPEN && (stream_is_broken(connection->target) ||
                                         (connection->local_port && connection->acceptor->run->is_cut_off));
}

void jail_connections_tick(struct acceptor *acceptor)
{
    LIST_EACH(link, &acceptor->connections) {
        struct jail_connection *connection = CONTAINER_OF(link, struct jail_connection, link);
        if (must_be_reset(connection))
            close_both(connection, false);
        else if (connection->phase != OPEN && connection->phase != READING)
            schedule(connection);
    }
}

void jail_connections_abort(struct acceptor *acceptor)
{
    LIST_EACH(link, &acceptor->connections)
        close_both(CONTAINER_OF(link, struct jail_connection, link), false);
}
