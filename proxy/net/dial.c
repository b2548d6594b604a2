#include "keygate/net/dial.h"

#include "keygate/net/socket.h"
#include "keygate/os/clock.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

/* RFC 8305, section 5. */
#define ATTEMPT_DELAY ((millis)250)

struct dial {
    struct loop *loop;
    struct route route;
    struct event *attempts[ADDRESSES_MAX];
    size_t started, running;
    struct event *timer;
    millis deadline;
    SSL *ssl; /* until the stream takes it */
    struct dialled result;
    dial_done *done;
    void *context;
};

static int end_attempt(struct dial *dial, size_t index)
{
    int fd = event_get_fd(dial->attempts[index]);
    event_free(dial->attempts[index]);
    dial->attempts[index] = NULL;
    dial->running--;
    return fd;
}

static void end_attempts(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++) {
        if (dial->attempts[i])
            close(end_attempt(dial, i));
    }
    dial->started = dial->route.count;
}

void dial_cancel(struct dial *dial)
{
    end_attempts(dial);
    if (dial->timer)
        event_free(dial->timer);
    if (dial->result.stream)
        stream_close(dial->result.stream);
    SSL_free(dial->ssl);
    free(dial);
}

static void finish(struct dial *dial, struct refusal failure)
{
    struct dialled result = { failure.code ? NULL : dial->result.stream, dial->result.endpoint, failure };
    dial_done *done = dial->done;
    void *context = dial->context;
    if (result.stream) {
        stream_observe(result.stream, NULL, NULL);
        dial->result.stream = NULL;
    }
    dial_cancel(dial);
    done(context, &result);
}

static bool arm(struct dial *dial, millis delay)
{
    return event_add(dial->timer, &(struct timeval){ delay / SECOND, delay % SECOND * 1000 }) == 0;
}

static struct refusal failure_of(int cause)
{
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS)
        return REFUSE(OVERLOADED, "it is out of descriptors or memory");
    return REFUSE(UPSTREAM_UNREACHABLE, cause == ECONNREFUSED ? "the origin refused the connection"
                                                              : "the origin cannot be reached");
}

static void on_handshake(void *context)
{
    struct dial *dial = context;
    struct stream *stream = dial->result.stream;
    if (stream_input_state(stream) != INPUT_OPEN || stream_output_failed(stream)) {
        const char *cause = tls_verify_failure(stream_tls(stream));
        finish(dial, REFUSE(UPSTREAM_TLS, cause ? cause : "the TLS handshake with the origin failed"));
    } else if (!stream_is_handshaking(stream)) {
        finish(dial, NO_REFUSAL);
    }
}

static void on_connected(struct dial *dial, int fd)
{
    end_attempts(dial);
    dial->result.stream = stream_new(dial->loop, fd);
    if (!dial->result.stream || !dial->ssl) {
        finish(dial, dial->result.stream ? NO_REFUSAL : failure_of(ENOMEM));
        return;
    }
    stream_observe(dial->result.stream, on_handshake, dial);
    stream_start_tls(dial->result.stream, dial->ssl);
    dial->ssl = NULL;
}

static void on_attempt(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct dial *dial = context;
    size_t index = 0;
    while (!dial->attempts[index] || event_get_fd(dial->attempts[index]) != fd)
        index++;
    end_attempt(dial, index);
    dial->result.endpoint = dial->route.items[index];

    int cause = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause }) == 0 && cause == 0) {
        on_connected(dial, fd);
        return;
    }
    close(fd);
    dial->result.failure = failure_of(cause);
    event_active(dial->timer, EV_TIMEOUT, 0);
}

static bool start_attempt(struct dial *dial)
{
    size_t index = dial->started++;
    dial->result.endpoint = dial->route.items[index];
    int fd = socket_connect(&dial->route.items[index]);
    struct event *event = fd >= 0 ? event_new(dial->loop->base, fd, EV_WRITE, on_attempt, dial) : NULL;
    if (event && event_add(event, NULL) == 0) {
        dial->attempts[index] = event;
        dial->running++;
        return true;
    }
    dial->result.failure = failure_of(errno);
    if (event)
        event_free(event);
    if (fd >= 0)
        close(fd);
    return false;
}

/* Runs at the start, after a failed attempt, when an attempt is slow, and at the deadline. */
static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct dial *dial = context;
    millis left = dial->deadline - clock_steady();
    if (left <= 0) {
        finish(dial, REFUSE(UPSTREAM_TIMEOUT, "connecting to the origin took too long"));
        return;
    }
    while (dial->started < dial->route.count && !start_attempt(dial))
        continue;
    if (dial->running == 0 && !dial->result.stream)
        finish(dial, dial->result.failure);
    else if (!arm(dial, dial->started < dial->route.count && left > ATTEMPT_DELAY ? ATTEMPT_DELAY : left))
        finish(dial, failure_of(ENOMEM));
}

struct dial *dial_start(struct loop *loop, const struct tls *tls, const struct origin *origin,
                        const struct route *route, millis timeout, dial_done *done, void *context)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return NULL;
    *dial = (struct dial){
        .loop = loop,
        .route = *route,
        .timer = evtimer_new(loop->base, on_timer, dial),
        .deadline = clock_steady() + timeout,
        .ssl = origin->tls ? tls_connect(tls, &origin->host) : NULL,
        .result.failure = failure_of(EHOSTUNREACH),
        .done = done,
        .context = context,
    };
    if (dial->timer && (dial->ssl || !origin->tls) && arm(dial, 0))
        return dial;
    dial_cancel(dial);
    return NULL;
}
