#include "stream_internal.h"

#include "keygate/net/socket.h"
#include "keygate/os/clock.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    INPUT_LIMIT = 65 * 1024, /* over the largest head, so that a parser sees one pass its limit */
    OUTPUT_LIMIT = 128 * 1024,
    UNSENT_LIMIT = 128 * 1024,    /* in the kernel, beside what is on its way to the peer */
    UNCHECKED_OUTPUT = 16 * 1024, /* so that small responses cost no further system call */
};

/* Most waits for a share's time end in the next turn. Those are not worth two system calls. */
enum { PASSED_OVER_MAX = 3 };

/* Whether the stream has waited so long for its share that its socket is no longer watched. */
static bool is_set_aside(const struct stream *stream)
{
    return stream->times_passed_over >= PASSED_OVER_MAX;
}

static void notify(struct stream *stream)
{
    if (stream->fd >= 0 && stream->observer)
        stream->observer(stream->owner);
}

static void schedule_flush(struct stream *stream)
{
    if (stream->fd >= 0)
        loop_defer(stream->loop, STAGE_FLUSH, &stream->flush);
}

static void set_event(struct stream *stream, struct event *event, bool wanted)
{
    if ((wanted ? event_add(event, NULL) : event_del(event)) != 0) {
        stream->input_state = INPUT_BROKEN;
        stream->output_failed = true;
        loop_defer(stream->loop, STAGE_WORK, &stream->wake);
    }
}

static void watch(struct stream *stream, struct event *event, bool *watching, bool wanted)
{
    if (*watching == wanted || stream->fd < 0)
        return;
    *watching = wanted;
    if (!is_set_aside(stream))
        set_event(stream, event, wanted);
}

static void set_events(struct stream *stream, bool wanted)
{
    if (stream->reading)
        set_event(stream, &stream->readable, wanted);
    if (stream->blocked)
        set_event(stream, &stream->writable, wanted);
}

/* True if what the socket is ready for must wait until the stream's share has time. */
static bool gives_way(struct stream *stream)
{
    bool is_waiting = stream->resume.link.list != NULL;
    if (!is_waiting && share_has_time(stream->loop, stream->share) && !share_has_backlog(stream->share))
        return false;
    if (++stream->times_passed_over == PASSED_OVER_MAX)
        set_events(stream, false);
    share_postpone(stream->loop, stream->share, &stream->resume);
    return true;
}

static void update_reading(struct stream *stream)
{
    if (stream->input.len == 0)
        buffer_free(&stream->input); /* an idle connection holds no buffer */
    watch(stream, &stream->readable, &stream->reading,
          stream->input_state == INPUT_OPEN && stream->input.len < INPUT_LIMIT);
}

size_t stream_receive(struct stream *stream, char *out, size_t size)
{
    ssize_t got = recv(stream->fd, out, size, 0);
    /* A failed send() has used up the error of a reset, which then reads like an orderly end. */
    if (got == 0)
        stream->input_state = stream->ssl || stream->output_failed ? INPUT_BROKEN : INPUT_ENDED;
    else if (got < 0 && errno != EAGAIN && errno != EINTR)
        stream->input_state = INPUT_BROKEN;
    size_t count = got > 0 ? (size_t)got : 0;
    if (stream->received < READ_SIZE && stream->received + count >= READ_SIZE)
        socket_limit_receive_buffer(stream->fd);
    stream->received += count;
    return count;
}

static void read_some(struct stream *stream)
{
    if (stream->ssl && !stream->discards_input) {
        stream_tls_read(stream);
        stream_weigh_tls(stream);
        if (stream->wire.len > 0)
            schedule_flush(stream);
    } else {
        char *room = buffer_reserve(&stream->input, READ_SIZE);
        if (room)
            buffer_commit(&stream->input, stream_receive(stream, room, READ_SIZE));
    }
    if (stream->input.failed)
        stream->input_state = INPUT_BROKEN;
    if (stream->discards_input)
        buffer_truncate(&stream->input, 0);
}

/* Resumes reading and updates the account. Call it once nothing borrows from the input, which it may free. */
static void settle_input(struct stream *stream)
{
    update_reading(stream);
    stream_weigh(stream);
    if (stream->is_overdrawn)
        buffer_free(&stream->input);
}

static void receive(struct stream *stream)
{
    stream->may_receive = true;
    read_some(stream);
    notify(stream);
    settle_input(stream);
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    if (!gives_way(context))
        receive(context);
}

void stream_write_only_until(struct stream *stream, const _Atomic millis *deadline)
{
    stream->write_deadline = deadline;
}

static void send_wire(struct stream *stream)
{
    stream_tls_write_staged(stream);
    if (stream->wire.failed ||
        (stream->wire.len > 0 && stream->write_deadline && clock_since_boot() >= *stream->write_deadline)) {
        stream->output_failed = true;
        stream->input_state = INPUT_BROKEN; /* the peer would wait for ever */
    }
    if (stream->wire.len > 0 && !stream->output_failed) {
        ssize_t sent = send(stream->fd, buffer_slice(&stream->wire).ptr, stream->wire.len, MSG_NOSIGNAL);
        stream->output_failed = sent < 0 && errno != EAGAIN && errno != EINTR;
        buffer_consume(&stream->wire, sent > 0 ? (size_t)sent : 0);
        stream->sent += sent > 0 ? (size_t)sent : 0;
    }
    if (stream->wire.len == 0 || stream->output_failed)
        buffer_free(&stream->wire);
}

/*
 * With a low-water mark of one byte, the socket is writable only once the kernel has sent everything. With
 * none, the kernel would keep several MiB for a peer that has stopped reading.
 */
static void await_empty_queue(struct stream *stream, bool await)
{
    int limit = await ? 1 : stream->unsent_limit > 0 || stream->sent > UNCHECKED_OUTPUT ? UNSENT_LIMIT : 0;
    if (stream->unsent_limit != limit)
        setsockopt(stream->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &limit, sizeof limit);
    stream->unsent_limit = limit;
    stream->awaits_empty_queue = await;
}

static void flush(struct stream *stream)
{
    await_empty_queue(stream, false);
    send_wire(stream);
    stream_weigh(stream);
    watch(stream, &stream->writable, &stream->blocked, stream->wire.len > 0);
    if (stream->finish == FINISH_DUE && !stream->blocked) {
        shutdown(stream->fd, SHUT_WR);
        stream->finish = FINISH_DONE;
    }
    if (!stream_is_congested(stream))
        notify(stream);
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    if (!gives_way(context))
        flush(context);
}

static void run_resume(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, resume);
    if (is_set_aside(stream))
        set_events(stream, true);
    stream->times_passed_over = 0;
    if (stream->blocked)
        flush(stream);
    if (stream->reading && stream->fd >= 0)
        receive(stream);
}

static void run_flush(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    if (!stream->blocked || stream->awaits_empty_queue || stream->wire.failed)
        flush(stream);
    else
        stream_weigh(stream);
}

static void run_wake(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, wake);
    if (stream->handshaking && !stream->is_overdrawn)
        read_some(stream);
    notify(stream);
    settle_input(stream);
}

static void run_release(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, release);
    SSL_free(stream->ssl);
    SSL_free(stream->outer);
    buffer_free(&stream->input);
    buffer_free(&stream->wire);
    buffer_free(&stream->plain);
    buffer_free(&stream->early);
    buffer_free(&stream->cipher);
    free(stream);
}

static void assign_events(struct stream *stream)
{
    struct event_base *base = stream->loop->base;
    event_assign(&stream->readable, base, stream->fd, EV_READ | EV_PERSIST, on_readable, stream);
    event_assign(&stream->writable, base, stream->fd, EV_WRITE | EV_PERSIST, on_writable, stream);
    update_reading(stream);
}

struct stream *stream_new(struct loop *loop, int fd)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream) {
        close(fd);
        return NULL;
    }
    *stream = (struct stream){
        .loop = loop,
        .fd = fd,
        .resume.run = run_resume,
        .flush.run = run_flush,
        .wake.run = run_wake,
        .release.run = run_release,
        .plain.sensitive = true,
    };
    assign_events(stream);
    return stream;
}

void stream_leave(struct stream *stream)
{
    event_del(&stream->readable);
    event_del(&stream->writable);
    task_cancel(&stream->resume);
    task_cancel(&stream->flush);
    task_cancel(&stream->wake);
    stream->reading = stream->blocked = false;
    stream->observer = NULL;
}

void stream_join(struct stream *stream, struct loop *loop)
{
    stream->loop = loop;
    assign_events(stream);
    schedule_flush(stream);
    loop_defer(loop, STAGE_WORK, &stream->wake);
}

void stream_observe(struct stream *stream, stream_observer *observer, void *owner)
{
    stream->observer = observer;
    stream->owner = owner;
}

void stream_work_for(struct stream *stream, struct share *share)
{
    stream->share = share;
}

struct share *stream_share(const struct stream *stream)
{
    return stream->share;
}

void stream_set_sensitive(struct stream *stream)
{
    stream->input.sensitive = stream->wire.sensitive = true;
}

void stream_start_tls(struct stream *stream, SSL *ssl)
{
    if (stream->ssl) {
        stream_tls_write_staged(stream);
        buffer_free(&stream->early);
        stream->outer = stream->ssl;
    }
    stream->ssl = ssl;
    stream->early = stream->input;
    stream->input = (struct buffer){ .sensitive = stream->early.sensitive };
    stream->may_receive = false;
    stream->handshaking = stream_tls_attach(stream);
    if (!stream->handshaking)
        stream->input_state = INPUT_BROKEN;
    loop_defer(stream->loop, STAGE_WORK, &stream->wake);
}

SSL *stream_tls(const struct stream *stream)
{
    return stream->ssl;
}

bool stream_is_handshaking(const struct stream *stream)
{
    return stream->handshaking;
}

const char *stream_tls_failure(const struct stream *stream)
{
    return stream->tls_failure;
}

struct slice stream_input(const struct stream *stream)
{
    return buffer_slice(&stream->input);
}

void stream_consume(struct stream *stream, size_t count)
{
    buffer_consume(&stream->input, count);
    update_reading(stream);
    if (stream->input.len == 0)
        stream_weigh(stream);
}

enum stream_input stream_input_state(const struct stream *stream)
{
    return stream->input_state;
}

bool stream_is_quiet(const struct stream *stream)
{
    char byte;
    return recv(stream->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}

struct buffer *stream_output(struct stream *stream)
{
    schedule_flush(stream);
    return stream->ssl ? &stream->plain : &stream->wire;
}

void stream_write(struct stream *stream, struct slice bytes)
{
    struct buffer *output = stream_output(stream);
    if (stream->ssl && output->len + bytes.len >= RECORD_SIZE)
        stream_tls_write(stream, bytes);
    else
        buffer_add(output, bytes);
    stream_weigh(stream);
}

bool stream_is_congested(const struct stream *stream)
{
    return stream->wire.len + stream->plain.len >= OUTPUT_LIMIT;
}

bool stream_is_flushed(const struct stream *stream)
{
    return stream->wire.len + stream->plain.len == 0 && !stream->output_failed;
}

static uint64_t count_left(const struct stream *stream)
{
    int unsent;
    return stream->sent -
           (ioctl(stream->fd, SIOCOUTQNSD, &unsent) == 0 ? size_min((size_t)unsent, stream->sent) : 0);
}

uint64_t stream_output_position(struct stream *stream)
{
    stream_tls_write_staged(stream);
    return stream->sent + stream->wire.len;
}

bool stream_has_sent(const struct stream *stream, uint64_t position)
{
    return count_left(stream) >= position;
}

bool stream_has_left(struct stream *stream)
{
    if (!stream_is_flushed(stream))
        return false;
    if (stream->sent - stream->left < UNCHECKED_OUTPUT)
        return true;
    if (count_left(stream) == stream->sent) {
        stream->left = stream->sent;
        return true;
    }
    await_empty_queue(stream, true);
    watch(stream, &stream->writable, &stream->blocked, true);
    return false;
}

bool stream_output_failed(const struct stream *stream)
{
    return stream->output_failed;
}

/* A slow peer drains the kernel's buffer for a long time before the socket is writable again. */
bool stream_made_progress(struct stream *stream)
{
    int queued;
    stream_weigh_queues(stream);
    if (stream->delivered == stream->sent || ioctl(stream->fd, SIOCOUTQ, &queued) != 0)
        return false;
    uint64_t before = stream->delivered;
    stream->delivered = stream->sent - size_min((size_t)queued, stream->sent);
    return stream->delivered != before;
}

static void end_output(struct stream *stream, bool complete)
{
    if (stream->finish)
        return;
    if (complete)
        stream_tls_say_goodbye(stream);
    stream->finish = FINISH_DUE;
    schedule_flush(stream);
}

void stream_end_output(struct stream *stream)
{
    end_output(stream, true);
}

void stream_finish(struct stream *stream, bool complete)
{
    end_output(stream, complete);
    stream->discards_input = true;
    stream_consume(stream, stream->input.len);
}

static int detach(struct stream *stream)
{
    int fd = stream->fd;
    holding_release(&stream->holding);
    stream_leave(stream);
    loop_defer(stream->loop, STAGE_RECLAIM, &stream->release);
    stream->fd = -1;
    return fd;
}

void stream_close(struct stream *stream)
{
    if (!stream->finish && stream->input_state == INPUT_OPEN)
        stream_tls_say_goodbye(stream);
    send_wire(stream);
    close(detach(stream));
}

void stream_abort(struct stream *stream)
{
    socket_reset(detach(stream));
}
