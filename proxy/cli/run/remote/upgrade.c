/*
 * Opening a connection to the server's admin port, which an upgrade turns into the sandbox's. Until the
 * upgrade, what the jail has sent is kept, so another node can be tried.
 */
#include "connections.h"

#include "keygate/net/socket.h"

/*
 * Each attempt costs the server's admin thread a TLS handshake, before any limit of the sandbox applies. So
 * only so many are made at once, and after a burst, one in each ATTEMPT_GAP. The rest wait.
 */
enum { OPENING_MAX = 16, BURST_MAX = 128 };
#define ATTEMPT_GAP (SECOND / 50)
#define ATTEMPT_PATIENCE (5 * SECOND)
/* Enough for a laptop that has woken to find its network. */
#define SERVER_PATIENCE (45 * SECOND)
#define PAUSE_STEP (SECOND / 20)
#define PAUSE_MAX SECOND

static void try_later(struct jail_connection *connection)
{
    jail_connection_drop_target(connection);
    connection->phase = WAITING;
    connection->due = clock_steady() + millis_min(connection->failures++ * PAUSE_STEP, PAUSE_MAX);
}

static void try_elsewhere(struct jail_connection *connection)
{
    /* Of those that fail at one address, only the first moves on, or they might come round to it again. */
    if (connection->address == connection->acceptor->next_address)
        connection->acceptor->next_address++;
    connection->acceptor->run->wants_addresses = true;
    try_later(connection);
}

static void dial_server(struct jail_connection *connection)
{
    struct acceptor *acceptor = connection->acceptor;
    struct remote_run *run = acceptor->run;
    connection->address = acceptor->next_address;
    pthread_mutex_lock(&run->mutex);
    struct endpoint endpoint = run->addresses.items[connection->address % run->addresses.count];
    pthread_mutex_unlock(&run->mutex);
    SSL *ssl = run->tls ? tls_connect(run->tls, &run->server.origin.host, false) : NULL;
    if ((run->tls && !ssl) || !jail_connection_take_target(connection, socket_connect(&endpoint))) {
        SSL_free(ssl);
        try_elsewhere(connection);
        return;
    }
    /* A copy, since OpenSSL spoils the session of a connection that is reset. */
    SSL_SESSION *session = ssl && acceptor->session ? SSL_SESSION_dup(acceptor->session) : NULL;
    if (session)
        SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    if (ssl)
        stream_start_tls(connection->target, ssl);
    acceptor->opening++;
    connection->phase = HANDSHAKING;
    connection->due = clock_steady() + ATTEMPT_PATIENCE;
}

/* Counts an attempt, if one may be made now. */
static bool allow_attempt(struct acceptor *acceptor, millis now)
{
    millis counted_until = millis_max(acceptor->attempts_counted_until, now) + ATTEMPT_GAP;
    if (acceptor->opening >= OPENING_MAX || counted_until > now + BURST_MAX * ATTEMPT_GAP)
        return false;
    acceptor->attempts_counted_until = counted_until;
    return true;
}

static void dial_when_due(struct jail_connection *connection)
{
    millis now = clock_steady();
    if (now < connection->due)
        return;
    connection->due = 0;
    if (now >= connection->began_at + SERVER_PATIENCE)
        jail_connection_refuse(connection, 503, "the server cannot be reached");
    else if (allow_attempt(connection->acceptor, now))
        dial_server(connection);
}

/* A CONNECT goes along, to save a round trip. It does no harm if it is sent again to another node. */
static void ask_for_upgrade(struct jail_connection *connection)
{
    const struct remote_run *run = connection->acceptor->run;
    struct buffer body = { .sensitive = true }, *out = stream_output(connection->target);
    json_t *input = json_pack("{ss sO*}", "login", run->login.text, "background", run->background);
    view_dump(input, JSON_COMPACT, &body);
    json_decref(input);
    buffer_add_text(out, "POST " RUN_CONNECT_PATH " HTTP/1.1\r\nHost: ");
    origin_write_authority(&run->server.origin, out);
    buffer_printf(out,
                  "\r\nConnection: Upgrade\r\nUpgrade: " RUN_PROTOCOL
                  "\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                  body.len);
    buffer_add(out, buffer_slice(&body));
    buffer_add(out, slice_head(stream_input(connection->jail), connection->connect_len));
    buffer_free(&body);
    connection->phase = UPGRADING;
}

static void note_tally(struct tally_ids *ids, struct fields fields)
{
    const struct field *field = fields_find(fields, SLICE(RUN_TALLY_FIELD));
    for (size_t i = 0; field && i < ids->count; i++) {
        if (slice_equal(slice_of(ids->items[i]), field->value))
            return;
    }
    if (field && ids->count < TALLIES_MAX &&
        slice_to_string(field->value, ids->items[ids->count], sizeof ids->items[0]))
        ids->count++;
    else
        ids->is_incomplete = true;
}

static void keep_session(struct acceptor *acceptor, const SSL *ssl)
{
    const SSL_SESSION *session = ssl ? SSL_get0_session(ssl) : NULL;
    if (!session || !SSL_SESSION_is_resumable(session))
        return;
    SSL_SESSION_free(acceptor->session);
    acceptor->session = SSL_SESSION_dup(session);
}

/* The user may have logged in again since the last refusal, so that counts only after a fresh try. */
static void await_renewal(struct jail_connection *connection)
{
    enum { FAILURES_BEFORE_DENIAL = 5 };
    struct remote_run *run = connection->acceptor->run;
    pthread_mutex_lock(&run->mutex);
    bool is_denied = run->denial.text[0];
    pthread_mutex_unlock(&run->mutex);
    if (is_denied && connection->failures >= FAILURES_BEFORE_DENIAL) {
        jail_connection_refuse(
            connection, 403,
            "the server no longer accepts this run's user, who may have to run `keygate login` again");
        return;
    }
    run->wants_renewal = true;
    renewer_wake(run);
    try_later(connection);
}

static void read_upgrade(struct jail_connection *connection)
{
    struct slice input = stream_input(connection->target), rest = input;
    struct h1_response head;
    enum parsed parsed = h1_take_response_head(&rest, &head);
    if (parsed == PARSED_NEEDS_MORE)
        return;
    int status = parsed == PARSED_DONE ? head.response.status : 0;
    if (status == 101) {
        note_tally(&connection->acceptor->run->tallies, head.response.fields);
        keep_session(connection->acceptor, stream_tls(connection->target));
        stream_consume(connection->target, input.len - rest.len);
        stream_consume(connection->jail, connection->connect_len);
        jail_connection_stop_opening(connection);
        connection->phase = OPEN;
    } else if (status == 409) {
        await_renewal(connection);
    } else if (status == 410) {
        jail_connection_refuse(connection, 403, "this sandbox has ended, or another run has taken its name");
    } else {
        try_elsewhere(connection);
    }
}

static bool has_failed(const struct jail_connection *connection)
{
    return stream_input_state(connection->target) != INPUT_OPEN || stream_is_broken(connection->target) ||
           clock_steady() >= connection->due;
}

void upgrade_advance(struct jail_connection *connection)
{
    if (connection->phase == WAITING)
        dial_when_due(connection);
    if (connection->phase == HANDSHAKING && !stream_is_handshaking(connection->target) &&
        !stream_is_broken(connection->target))
        ask_for_upgrade(connection);
    if (connection->phase == UPGRADING)
        read_upgrade(connection);
    if (jail_connection_is_opening(connection) && has_failed(connection))
        try_elsewhere(connection);
}
