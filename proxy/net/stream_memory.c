/* Counting a stream's memory towards its sandbox's share. */
#include "stream_internal.h"

#include <linux/sockios.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>

/* Estimates, since OpenSSL does not say what it holds. HANDSHAKE_BYTES allows for a hello that never ends. */
enum { TLS_BYTES = 24 * 1024, RECORD_BYTES = 20 * 1024, HANDSHAKE_BYTES = 128 * 1024, OWNER_BYTES = 1024 };

/* OpenSSL keeps its whole read buffer for as long as a record is unfinished. */
static size_t memory_of_tls(const SSL *ssl)
{
    if (!ssl)
        return 0;
    return TLS_BYTES + (SSL_has_pending(ssl) || strcmp(SSL_rstate_string(ssl), "RB") == 0 ? RECORD_BYTES : 0);
}

static size_t memory_of(const struct stream *stream)
{
    return sizeof *stream + OWNER_BYTES + stream->carried + stream->tls_bytes + stream->input.size +
           stream->wire.size + stream->plain.size + stream->early.size + stream->cipher.size +
           (stream->reading ? 0 : stream->unread) + (stream->blocked ? stream->unacknowledged : 0);
}

/* Breaks the stream and frees its output. The input may be borrowed, so settle_input() frees it later. */
static void overdraw(struct stream *stream)
{
    stream->is_overdrawn = stream->output_failed = true;
    stream->input_state = INPUT_BROKEN;
    buffer_free(&stream->plain);
    buffer_free(&stream->wire);
    stream->plain.failed = stream->wire.failed = true;
    loop_defer(stream->loop, STAGE_WORK, &stream->wake);
}

void stream_weigh(struct stream *stream)
{
    if (holding_set(&stream->holding, memory_of(stream)))
        return;
    overdraw(stream);
    holding_release(&stream->holding); /* or the sandbox's other streams would be cut for it too */
}

static size_t queue_length(const struct stream *stream, unsigned long request)
{
    int length;
    return ioctl(stream->fd, request, &length) == 0 ? (size_t)length : 0;
}

void stream_weigh_queues(struct stream *stream)
{
    stream->unread = stream->reading ? 0 : queue_length(stream, FIONREAD);
    stream->unacknowledged = stream->blocked ? queue_length(stream, SIOCOUTQ) : 0;
    stream_weigh(stream);
}

void stream_weigh_tls(struct stream *stream)
{
    stream->tls_bytes =
        memory_of_tls(stream->outer) + (stream->handshaking ? HANDSHAKE_BYTES : memory_of_tls(stream->ssl));
}

void stream_charge_to(struct stream *stream, struct account *account)
{
    holding_release(&stream->holding);
    stream->holding.account = account;
    holding_set_sockets(&stream->holding, 1);
    stream_weigh(stream);
}

void stream_carry(struct stream *stream, size_t bytes)
{
    stream->carried = bytes;
    stream_weigh(stream);
}

bool stream_is_overdrawn(const struct stream *stream)
{
    return stream->is_overdrawn;
}
