/*
 * TLS over a stream's buffers. OpenSSL writes into `wire`, so SSL_write() never has to be repeated and many
 * records leave in one send(). It reads through a BIO that allows one recv() for each event, and is drained
 * each time, so no plaintext is ever stranded inside it. TLS inside TLS reads and writes the outer one
 * directly, so `wire` is still the only queue.
 */
#include "stream_internal.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

enum { RECORD_OVERHEAD = 128 };

/* Moves up to `size` bytes out of the buffer, and frees it if that leaves it empty. */
static size_t take(struct buffer *from, char *out, size_t size)
{
    size_t got = size_min(from->len, size);
    if (got > 0)
        memcpy(out, buffer_slice(from).ptr, got);
    buffer_consume(from, got);
    if (from->data && from->len == 0)
        buffer_free(from);
    return got;
}

static void receive_cipher(struct stream *stream)
{
    char *room = buffer_reserve(&stream->cipher, READ_SIZE);
    stream->may_receive = false;
    if (room)
        buffer_commit(&stream->cipher, stream_receive(stream, room, READ_SIZE));
    else
        stream->input_state = INPUT_BROKEN;
}

static int read_result(BIO *bio, size_t got)
{
    BIO_clear_retry_flags(bio);
    if (got > 0)
        return (int)got;
    BIO_set_retry_read(bio);
    return -1;
}

static int bio_read(BIO *bio, char *out, int size)
{
    struct stream *stream = BIO_get_data(bio);
    if (!stream->outer && stream->early.len > 0)
        return read_result(bio, take(&stream->early, out, (size_t)size));
    if (stream->cipher.len == 0 && stream->may_receive)
        receive_cipher(stream);
    return read_result(bio, take(&stream->cipher, out, (size_t)size));
}

/* However the outer TLS ends, the inner one has just stopped, as it would after a FIN. */
static int bio_read_outer(BIO *bio, char *out, int size)
{
    struct stream *stream = BIO_get_data(bio);
    size_t got = take(&stream->early, out, (size_t)size);
    if (got == 0 && SSL_read_ex(stream->outer, out, (size_t)size, &got) != 1 &&
        SSL_get_error(stream->outer, 0) != SSL_ERROR_WANT_READ) {
        stream->input_state = INPUT_BROKEN;
        ERR_clear_error();
    }
    return read_result(bio, got);
}

static int bio_write_outer(BIO *bio, const char *bytes, int len)
{
    struct stream *stream = BIO_get_data(bio);
    stream->wire.failed |= SSL_write(stream->outer, bytes, len) != len;
    return stream->wire.failed ? -1 : len;
}

static int bio_write(BIO *bio, const char *bytes, int len)
{
    struct stream *stream = BIO_get_data(bio);
    buffer_add(&stream->wire, (struct slice){ bytes, (size_t)len });
    return stream->wire.failed ? -1 : len;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *new_bio_method(int (*reads)(BIO *, char *, int), int (*writes)(BIO *, const char *, int))
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "keygate stream");
    if (method) {
        BIO_meth_set_read(method, reads);
        BIO_meth_set_write(method, writes);
        BIO_meth_set_ctrl(method, bio_control);
    }
    return method;
}

/* NULL without memory, and then the next call tries again. */
static const BIO_METHOD *bio_method(bool is_nested)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static BIO_METHOD *methods[2];
    pthread_mutex_lock(&mutex);
    if (!methods[is_nested])
        methods[is_nested] =
            is_nested ? new_bio_method(bio_read_outer, bio_write_outer) : new_bio_method(bio_read, bio_write);
    const BIO_METHOD *method = methods[is_nested];
    pthread_mutex_unlock(&mutex);
    return method;
}

bool stream_tls_attach(struct stream *stream)
{
    const BIO_METHOD *method = bio_method(stream->outer != NULL);
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(stream->ssl, bio, bio);
    /* Reading ahead, OpenSSL would move all that follows a record to the front of its buffer, for each
     * record. */
    SSL_set_read_ahead(stream->ssl, 0);
    return true;
}

static void note_stop(struct stream *stream, int result)
{
    int cause = SSL_get_error(stream->ssl, result);
    if (cause == SSL_ERROR_ZERO_RETURN) {
        stream->input_state = INPUT_ENDED;
    } else if (cause != SSL_ERROR_WANT_READ) {
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        stream->tls_failure = reason ? reason : "TLS failed";
        stream->input_state = INPUT_BROKEN;
        ERR_clear_error();
    }
}

static bool has_more_to_decrypt(const struct stream *stream)
{
    return stream->may_receive || stream->early.len > 0 || stream->cipher.len > 0 ||
           SSL_has_pending(stream->ssl) || (stream->outer && SSL_has_pending(stream->outer));
}

void stream_tls_read(struct stream *stream)
{
    if (ERR_peek_error()) /* SSL_get_error() would blame this connection for it */
        ERR_clear_error();
    if (stream->input.sensitive) /* OpenSSL decrypts in its own buffer, which it otherwise frees as it is */
        SSL_set_options(stream->ssl, SSL_OP_CLEANSE_PLAINTEXT);
    if (stream->handshaking) {
        int result = SSL_do_handshake(stream->ssl);
        if (result != 1) {
            note_stop(stream, result);
            return;
        }
        stream->handshaking = false;
    }
    for (size_t wanted = READ_SIZE; has_more_to_decrypt(stream);) {
        char *room = buffer_reserve(&stream->input, wanted);
        int got = room ? SSL_read(stream->ssl, room, (int)wanted) : 0;
        if (got <= 0) {
            if (room)
                note_stop(stream, got);
            return;
        }
        buffer_commit(&stream->input, (size_t)got);
        wanted = wanted > (size_t)got ? wanted - (size_t)got : RECORD_SIZE;
    }
}

static void encrypt(struct stream *stream, struct slice bytes)
{
    size_t written;
    if (bytes.len > 0 && !stream->output_failed &&
        SSL_write_ex(stream->ssl, bytes.ptr, bytes.len, &written) != 1) {
        stream->wire.failed = true;
        ERR_clear_error();
    }
}

void stream_tls_write_staged(struct stream *stream)
{
    stream->wire.failed |= stream->plain.failed;
    if (!stream->wire.failed)
        encrypt(stream, buffer_slice(&stream->plain));
    buffer_free(&stream->plain);
}

/* Tops up what is staged to a whole record, and encrypts the rest where it lies. */
void stream_tls_write(struct stream *stream, struct slice bytes)
{
    size_t total = stream->plain.len + bytes.len;
    if (!buffer_reserve(&stream->wire, total + (total / RECORD_SIZE + 2) * RECORD_OVERHEAD))
        return;
    if (stream->plain.len > 0 || stream->plain.failed) {
        struct slice top_up = slice_head(bytes, RECORD_SIZE - stream->plain.len % RECORD_SIZE);
        buffer_add(&stream->plain, top_up);
        bytes = slice_from(bytes, top_up.len);
        stream_tls_write_staged(stream);
    }
    encrypt(stream, bytes);
}

void stream_tls_say_goodbye(struct stream *stream)
{
    if (!stream->ssl || stream->handshaking || stream->tls_failure)
        return;
    stream_tls_write_staged(stream);
    if (SSL_shutdown(stream->ssl) < 0 || (stream->outer && SSL_shutdown(stream->outer) < 0))
        ERR_clear_error();
}
