/* What the socket half and the TLS half of a stream share. */
#pragma once

#include "keygate/net/share.h"
#include "keygate/net/stream.h"

#include <event2/event_struct.h>

enum {
    READ_SIZE = 64 * 1024,
    RECORD_SIZE = 16 * 1024,
};

struct stream {
    struct loop *loop;
    int fd; /* -1 once closed */
    struct event readable, writable;
    struct share *share;        /* or NULL */
    struct task resume;         /* waits for the share to have time */
    unsigned times_passed_over; /* how often the socket has been found ready during that wait */
    struct task flush, wake, release;
    stream_observer *observer;
    void *owner;

    struct buffer input;
    struct buffer wire;                   /* bytes for the socket */
    const _Atomic millis *write_deadline; /* or NULL */
    enum stream_input input_state;
    bool reading, blocked, output_failed;
    enum { FINISH_NO, FINISH_DUE, FINISH_DONE } finish;
    uint64_t sent;      /* bytes given to the kernel */
    uint64_t left;      /* bytes that the kernel is known to have sent */
    uint64_t delivered; /* bytes that are known to have arrived */
    uint64_t received;
    bool awaits_empty_queue, discards_input;
    int unsent_limit; /* the socket's TCP_NOTSENT_LOWAT; 0 while it has none */

    struct holding holding;
    size_t carried, tls_bytes;
    size_t unread, unacknowledged; /* in the kernel's buffers, when they were last weighed */
    bool is_overdrawn;

    SSL *ssl;
    SSL *outer;           /* the TLS inside which `ssl` runs, or NULL */
    struct buffer plain;  /* output that is not encrypted yet; keys pass through here */
    struct buffer early;  /* TLS bytes that were read before TLS began */
    struct buffer cipher; /* what the last recv() brought, until OpenSSL has taken it */
    const char *tls_failure;
    bool handshaking;
    bool may_receive; /* one recv() for each event: the loop is level-triggered, and others are waiting */
};

/* Bytes read, or 0 with `input_state` saying whether more may come. */
size_t stream_receive(struct stream *stream, char *out, size_t size);

/* Estimates again the memory that OpenSSL holds. Call it after each reading of TLS. */
void stream_weigh_tls(struct stream *stream);
/* Updates the stream's account. Call it after its buffers may have changed. */
void stream_weigh(struct stream *stream);

MUST_USE bool stream_tls_attach(struct stream *stream);
/* Moves the handshake on, and decrypts into `input` all that one receive brings. */
void stream_tls_read(struct stream *stream);
/* Encrypts into `wire`. */
void stream_tls_write(struct stream *stream, struct slice bytes);
void stream_tls_write_staged(struct stream *stream);
void stream_tls_say_goodbye(struct stream *stream);
