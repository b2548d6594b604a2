/*
 * A TCP connection, with or without TLS, as two buffers. Input gathers until its owner consumes it, and
 * reading stops while too much has gathered: that is all the back-pressure there is. Output is sent at the
 * end of the loop's turn.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/ledger.h"
#include "keygate/base/units.h"
#include "keygate/net/loop.h"

#include <openssl/types.h>

struct stream;

enum stream_input {
    INPUT_OPEN,
    INPUT_ENDED,  /* by FIN, or by close_notify under TLS */
    INPUT_BROKEN, /* by a reset, an error, or TLS that just stopped */
};

/* Called from the loop after any change: new input, the end of input, a finished handshake, drained output.
 */
typedef void stream_observer(void *owner);

/* Takes over `fd`, and closes it on failure. */
MUST_USE struct stream *stream_new(struct loop *loop, int fd);
/*
 * Takes the stream off its loop, for another thread to put on its own with stream_join(). Nothing else may be
 * done with it in between. It must have no share and no account, and not be inside its observer's call.
 */
void stream_leave(struct stream *stream);
/* Goes on with a stream on this thread's loop. The observer that is set next is called in this turn. */
void stream_join(struct stream *stream, struct loop *loop);
/* Sets the function that is called after each change. */
void stream_observe(struct stream *stream, stream_observer *observer, void *owner);
/* Has the stream's buffers wiped when they are freed. It is for one that carries keys or tokens. */
void stream_set_sensitive(struct stream *stream);

/*
 * Takes over `ssl` and starts its handshake. Input that was not consumed becomes the first bytes of TLS. It
 * may be called once more after that handshake, for TLS inside TLS. The other functions then refer to the
 * inner one.
 */
void stream_start_tls(struct stream *stream, SSL *ssl);
SSL *stream_tls(const struct stream *stream);
/*
 * Makes any write after `*deadline`, on the clock since boot, fail with nothing sent. Another thread may move
 * the deadline.
 */
void stream_write_only_until(struct stream *stream, const _Atomic millis *deadline);
/* From now on the stream's socket is served only when `share` has time. */
void stream_work_for(struct stream *stream, struct share *share);
struct share *stream_share(const struct stream *stream);
/*
 * Counts the stream's socket and memory on `account` from now on. If it grows when the account may not, it
 * breaks, and drops what it held.
 */
void stream_charge_to(struct stream *stream, struct account *account);
/*
 * Also counts what the kernel holds for a stream that has stalled, in either direction. Call it a few times a
 * second.
 */
void stream_weigh_queues(struct stream *stream);
/* Counts `bytes` of its owner's memory as the stream's own. */
void stream_carry(struct stream *stream, size_t bytes);
/* Whether it broke because its account could hold no more. */
bool stream_is_overdrawn(const struct stream *stream);
bool stream_is_handshaking(const struct stream *stream);
/* OpenSSL's reason, if TLS is what broke the input; otherwise NULL. */
const char *stream_tls_failure(const struct stream *stream);

/* The input that has not been consumed. It is valid until the next stream_consume() or turn of the loop. */
struct slice stream_input(const struct stream *stream);
void stream_consume(struct stream *stream, size_t count);
enum stream_input stream_input_state(const struct stream *stream);
/* Asks the kernel, and is true unless the peer has sent or closed anything that the loop has not seen yet. */
bool stream_is_quiet(const struct stream *stream);

/* A buffer in which to write a little output, right away. If the buffer fails, the stream breaks. */
struct buffer *stream_output(struct stream *stream);
void stream_write(struct stream *stream, struct slice bytes);
/* Whether writers should wait for the observer before they write more. */
bool stream_is_congested(const struct stream *stream);
/* Whether the kernel has been given all output. */
bool stream_is_flushed(const struct stream *stream);
/* Whether the kernel has sent all output, but for a few KiB. If not, the observer is called when it has. */
bool stream_has_left(struct stream *stream);
/* The position just after all output that has been written, for stream_has_sent(). */
uint64_t stream_output_position(struct stream *stream);
/* Whether the kernel has sent the output up to `position`. */
bool stream_has_sent(const struct stream *stream, uint64_t position);
bool stream_output_failed(const struct stream *stream);
/* Whether the peer has taken any output since the last call. */
bool stream_made_progress(struct stream *stream);

/*
 * Sends what is left and then the end of output, with close_notify if `complete`. Input is discarded from now
 * on, so that closing does not reset the connection before the peer has read everything.
 */
void stream_finish(struct stream *stream, bool complete);
/* Ends the output in order, with close_notify under TLS, and goes on reading. */
void stream_end_output(struct stream *stream);
/* Closes the socket, and frees the stream at the end of the turn. */
void stream_close(struct stream *stream);
/* As stream_close(), but discards unsent bytes and resets the connection. */
void stream_abort(struct stream *stream);
