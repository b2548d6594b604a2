/*
 * One connection from the jail, and the one that it is joined to. That is a connection to the server's admin
 * port, which an upgrade turns into the sandbox's; or for a shared port, one to this machine's loopback.
 *
 * Until the upgrade, what the jail has sent is kept, so another node can be tried. After it, an end is passed
 * on as an end, and a failure as a reset.
 */
#include "carrier.h"

#include "keygate/http/h1.h"
#include "keygate/http/socks.h"
#include "keygate/net/socket.h"
#include "keygate/net/stream.h"

#include <stdlib.h>

/* The admin port has room for only so many that have yet to say who they are. */
enum { OPENING_MAX = 16 };
/* The loopback answers at once, unless the service's queue is full. */
enum { LOOPBACK_MS = 100 };
#define ATTEMPT_PATIENCE (5 * SECOND)
/* Enough for a laptop that has woken to find its network. */
#define SERVER_PATIENCE (45 * SECOND)
#define PAUSE_STEP (SECOND / 20)
#define PAUSE_MAX SECOND
#define CLOSING_PATIENCE (2 * SECOND)

struct crossing {
    struct link link;
    struct carrier *carrier;
    struct task advance;
    struct stream *near, *far; /* the jail's; and the other, or NULL */
    enum { READING, WAITING, HANDSHAKING, UPGRADING, OPEN, CLOSING } phase;
    struct h1_scanner scanner;
    size_t connect_len;  /* of the CONNECT with which the jail began, or 0 */
    uint16_t local_port; /* where it ends on this machine, or 0 */
    unsigned failures;
    bool near_has_ended, far_has_ended;
    millis due, given_up_at; /* on the steady clock; `due` ends a wait or an attempt */
};

static bool is_opening(const struct crossing *crossing)
{
    return crossing->phase == HANDSHAKING || crossing->phase == UPGRADING;
}

static void schedule(void *owner)
{
    struct crossing *crossing = owner;
    loop_defer(&crossing->carrier->loop, STAGE_WORK, &crossing->advance);
}

/* Its place among those that are opening goes to the oldest that waits for one. */
static void stop_opening(struct crossing *crossing)
{
    if (!is_opening(crossing))
        return;
    crossing->carrier->opening--;
    LIST_EACH(link, &crossing->carrier->crossings) {
        struct crossing *other = CONTAINER_OF(link, struct crossing, link);
        if (other->phase == WAITING && other->due == 0 && !other->advance.link.list) {
            schedule(other);
            break;
        }
    }
}

static void drop_far(struct crossing *crossing)
{
    stop_opening(crossing);
    if (crossing->far)
        stream_abort(crossing->far);
    crossing->far = NULL;
}

static void crossing_close(struct crossing *crossing, bool is_orderly)
{
    if (is_orderly && crossing->far) {
        stream_close(crossing->far);
        crossing->far = NULL;
    }
    drop_far(crossing);
    (is_orderly ? stream_close : stream_abort)(crossing->near);
    task_cancel(&crossing->advance);
    list_remove(&crossing->link);
    free(crossing);
}

/* What the server would have said cannot be had, so the jail's client is told why in its place. */
static void refuse(struct crossing *crossing, int status, const char *why)
{
    struct slice input = stream_input(crossing->near);
    if (input.len > 0 && input.ptr[0] != SOCKS_VERSION)
        buffer_printf(
            stream_output(crossing->near),
            "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\nkeygate: %s\n",
            status, status_reason(status), strlen("keygate: \n") + strlen(why), why);
    drop_far(crossing);
    stream_finish(crossing->near, true);
    crossing->phase = CLOSING;
    crossing->due = clock_steady() + CLOSING_PATIENCE;
}

static void try_later(struct crossing *crossing)
{
    drop_far(crossing);
    crossing->phase = WAITING;
    crossing->due = clock_steady() + millis_min(crossing->failures++ * PAUSE_STEP, PAUSE_MAX);
}

static void try_elsewhere(struct crossing *crossing)
{
    crossing->carrier->next_address++;
    crossing->carrier->run->wants_addresses = true;
    try_later(crossing);
}

/* Takes over `fd`, which may be -1. */
static bool take_far(struct crossing *crossing, int fd)
{
    if (fd < 0)
        return false;
    socket_keep_alive(fd);
    crossing->far = stream_new(&crossing->carrier->loop, fd);
    if (crossing->far)
        stream_observe(crossing->far, schedule, crossing);
    return crossing->far != NULL;
}

/* A service that listens on `localhost` may have taken either address. */
static void dial_here(struct crossing *crossing)
{
    const struct ip loopbacks[] = { ip_from_v4("\x7f\0\0\1"), { { [15] = 1 } } };
    if (crossing->carrier->run->is_cut_off) {
        refuse(crossing, 403, "this sandbox is not active");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++) {
        if (take_far(crossing, socket_connect_within(&(struct endpoint){ loopbacks[i], crossing->local_port },
                                                     LOOPBACK_MS))) {
            stream_consume(crossing->near, crossing->connect_len);
            stream_write(crossing->near, SLICE("HTTP/1.1 200 Connection established\r\n\r\n"));
            crossing->phase = OPEN;
            return;
        }
    }
    refuse(crossing, 502, "nothing answers at that port");
}

static void read_opening(struct crossing *crossing)
{
    struct slice input = stream_input(crossing->near), method = SLICE("CONNECT "), host;
    bool may_connect = slice_starts_with(method, slice_head(input, method.len));
    if (may_connect && !h1_scan_request(&crossing->scanner, input, &crossing->connect_len).code &&
        crossing->connect_len == 0)
        return;
    struct h1_request head;
    struct origin target = { 0 };
    if (crossing->connect_len > 0) {
        h1_parse_request(slice_head(input, crossing->connect_len), &head);
        if (!head.parts.refusal.code && authority_split(head.parts.target, &host, &target.port) &&
            host_parse(host, &target.host))
            crossing->local_port = ports_destination(&crossing->carrier->run->ports, &target);
    }
    crossing->carrier->run->last_sent = clock_since_boot();
    crossing->phase = WAITING;
    crossing->given_up_at = clock_steady() + SERVER_PATIENCE;
}

static void dial_server(struct crossing *crossing)
{
    struct carrier *carrier = crossing->carrier;
    struct remote_run *run = carrier->run;
    pthread_mutex_lock(&run->mutex);
    struct endpoint endpoint = run->addresses.items[carrier->next_address % run->addresses.count];
    pthread_mutex_unlock(&run->mutex);
    SSL *ssl = run->tls ? tls_connect(run->tls, &run->server.origin.host, false) : NULL;
    if ((run->tls && !ssl) || !take_far(crossing, socket_connect(&endpoint))) {
        SSL_free(ssl);
        try_elsewhere(crossing);
        return;
    }
    /* A copy, since OpenSSL spoils the session of a connection that is reset. */
    SSL_SESSION *session = ssl && carrier->session ? SSL_SESSION_dup(carrier->session) : NULL;
    if (session)
        SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    if (ssl)
        stream_start_tls(crossing->far, ssl);
    carrier->opening++;
    crossing->phase = HANDSHAKING;
    crossing->due = clock_steady() + ATTEMPT_PATIENCE;
}

static void dial(struct crossing *crossing)
{
    millis now = clock_steady();
    if (now < crossing->due)
        return;
    crossing->due = 0;
    if (crossing->local_port)
        dial_here(crossing);
    else if (now >= crossing->given_up_at)
        refuse(crossing, 503, "the server cannot be reached");
    else if (crossing->carrier->opening < OPENING_MAX)
        dial_server(crossing);
}

/* A CONNECT goes along, to save a round trip. It does no harm if it is sent again to another node. */
static void ask_for_upgrade(struct crossing *crossing)
{
    const struct remote_run *run = crossing->carrier->run;
    struct buffer body = { .sensitive = true }, *out = stream_output(crossing->far);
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
    buffer_add(out, slice_head(stream_input(crossing->near), crossing->connect_len));
    buffer_free(&body);
    crossing->phase = UPGRADING;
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

static void keep_session(struct carrier *carrier, const SSL *ssl)
{
    const SSL_SESSION *session = ssl ? SSL_get0_session(ssl) : NULL;
    if (!session || !SSL_SESSION_is_resumable(session))
        return;
    SSL_SESSION_free(carrier->session);
    carrier->session = SSL_SESSION_dup(session);
}

/* The user may have logged in again since the last refusal, so that counts only after a fresh try. */
static void await_renewal(struct crossing *crossing)
{
    enum { FAILURES_BEFORE_DENIAL = 5 };
    struct remote_run *run = crossing->carrier->run;
    pthread_mutex_lock(&run->mutex);
    bool is_denied = run->denial.text[0];
    pthread_mutex_unlock(&run->mutex);
    if (is_denied && crossing->failures >= FAILURES_BEFORE_DENIAL) {
        refuse(crossing, 403,
               "the server no longer accepts this run's user, who may have to run `keygate login` again");
        return;
    }
    run->wants_renewal = true;
    keeper_wake(run);
    try_later(crossing);
}

static void read_upgrade(struct crossing *crossing)
{
    struct slice input = stream_input(crossing->far), rest = input;
    struct h1_response head;
    enum parsed parsed = h1_take_response_head(&rest, &head);
    if (parsed == PARSED_NEEDS_MORE)
        return;
    int status = parsed == PARSED_DONE ? head.response.status : 0;
    if (status == 101) {
        note_tally(&crossing->carrier->run->tallies, head.response.fields);
        keep_session(crossing->carrier, stream_tls(crossing->far));
        stream_consume(crossing->far, input.len - rest.len);
        stream_consume(crossing->near, crossing->connect_len);
        stop_opening(crossing);
        crossing->phase = OPEN;
    } else if (status == 409) {
        await_renewal(crossing);
    } else if (status == 410) {
        refuse(crossing, 403, "this sandbox has ended, or another run has taken its name");
    } else {
        try_elsewhere(crossing);
    }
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

static bool is_broken(const struct stream *stream)
{
    return stream_input_state(stream) == INPUT_BROKEN || stream_output_failed(stream);
}

/* False once it is closed. What came before a reset still goes to the jail, if that takes it at once. */
static bool carry(struct crossing *crossing)
{
    if (stream_input(crossing->near).len > 0)
        crossing->carrier->run->last_sent = clock_since_boot();
    pass(crossing->near, crossing->far, &crossing->near_has_ended);
    pass(crossing->far, crossing->near, &crossing->far_has_ended);
    bool is_delivered = stream_is_flushed(crossing->near) && stream_input(crossing->far).len == 0;
    if (crossing->near_has_ended && crossing->far_has_ended && is_delivered &&
        stream_is_flushed(crossing->far)) {
        crossing_close(crossing, true);
        return false;
    }
    if (is_broken(crossing->far) && is_delivered) {
        crossing_close(crossing, false);
        return false;
    }
    return true;
}

static bool is_over(const struct crossing *crossing)
{
    bool has_ended = stream_input_state(crossing->near) != INPUT_OPEN;
    if (crossing->phase == CLOSING)
        return (has_ended && stream_is_flushed(crossing->near)) || clock_steady() >= crossing->due;
    return is_broken(crossing->near) || (crossing->phase == READING && has_ended);
}

static void advance(struct task *task)
{
    struct crossing *crossing = CONTAINER_OF(task, struct crossing, advance);
    if (crossing->phase == READING)
        read_opening(crossing);
    if (crossing->phase == WAITING)
        dial(crossing);
    if (crossing->phase == HANDSHAKING && !stream_is_handshaking(crossing->far) && !is_broken(crossing->far))
        ask_for_upgrade(crossing);
    if (crossing->phase == UPGRADING)
        read_upgrade(crossing);
    if (is_opening(crossing) && (stream_input_state(crossing->far) != INPUT_OPEN ||
                                 is_broken(crossing->far) || clock_steady() >= crossing->due))
        try_elsewhere(crossing);
    if (crossing->phase == OPEN && !carry(crossing))
        return;
    if (is_over(crossing))
        crossing_close(crossing, crossing->phase == CLOSING);
}

void crossing_open(struct carrier *carrier, int fd)
{
    struct stream *near = stream_new(&carrier->loop, fd);
    struct crossing *crossing = near ? malloc(sizeof *crossing) : NULL;
    if (!crossing) {
        if (near)
            stream_abort(near);
        return;
    }
    *crossing = (struct crossing){ .carrier = carrier, .advance.run = advance, .near = near };
    list_append(&carrier->crossings, &crossing->link);
    stream_observe(near, schedule, crossing);
}

static bool must_be_reset(const struct crossing *crossing)
{
    return crossing->phase == OPEN &&
           (is_broken(crossing->far) || (crossing->local_port && crossing->carrier->run->is_cut_off));
}

void crossings_tick(struct carrier *carrier)
{
    LIST_EACH(link, &carrier->crossings) {
        struct crossing *crossing = CONTAINER_OF(link, struct crossing, link);
        if (must_be_reset(crossing))
            crossing_close(crossing, false);
        else if (crossing->phase != OPEN && crossing->phase != READING)
            schedule(crossing);
    }
}

void crossings_abort(struct carrier *carrier)
{
    LIST_EACH(link, &carrier->crossings)
        crossing_close(CONTAINER_OF(link, struct crossing, link), false);
}
