/*
 * What both HTTP/2 sides share: an nghttp2 session on a stream, and each of its streams as buffers.
 *
 * nghttp2's callbacks only fill those buffers and mark a stream ready. The side serves ready streams
 * afterwards, outside nghttp2, so no work is started for frames that arrived together with a fatal one. A
 * stream's window is returned as its bytes are passed on, which carries back-pressure to the peer.
 */
#pragma once

#include "message.h"

#include "keygate/net/stream.h"

#include <nghttp2/nghttp2.h>

struct h2_stream {
    struct link link, ready_link;
    struct h2 *connection;
    int32_t id;
    bool closed; /* in nghttp2 */
    uint32_t error_code;

    struct h2_message message;
    bool malformed;      /* so it has been reset */
    struct buffer heads; /* received field blocks */
    size_t whole_heads;
    size_t block_fields, block_bytes;
    bool oversized; /* a block passed a limit, and lost fields */
    struct buffer in;
    uint64_t received;
    bool ended; /* the peer has sent everything */
    bool wide;  /* it has been given a large window */

    struct buffer out, out_trailers;
    enum { OUT_OPEN, OUT_ENDS, OUT_FAILS } out_state;
    bool head_sent, end_sent;
    bool sent_more; /* a frame has been written since the side last cleared this */
    bool moved;     /* data has left since this was last cleared */
};

struct h2_side {
    /* Server only: memory for a stream that the peer has opened, or NULL. */
    struct h2_stream *(*accept)(struct h2 *connection);
    void (*serve)(struct h2_stream *stream);
    /* After each round of work. The connection may be closed from here. */
    void (*settle)(struct h2 *connection);
};

struct h2 {
    const struct h2_side *side;
    struct loop *loop;
    struct stream *stream;
    nghttp2_session *session;
    struct task work;
    struct list streams, ready;
    size_t wide_streams;

    size_t session_bytes;
    bool is_overdrawn;
    bool heard_settings;
    bool finished;  /* nothing more will be sent or received, and every stream is closed */
    int64_t credit; /* of frames that carry no content; a flood spends it */
    millis credited;
    uint64_t
        updates_owed; /* window updates that the peer may yet send, however late, for data that it was sent */
    millis heard;
    bool in_head;        /* between the frames of one head */
    bool frame_is_keyed; /* the one that is being written may hold a key */
};

/* The side is a server if it can accept. On failure, and in the end, call h2_destroy(). */
MUST_USE bool h2_init(struct h2 *connection, const struct h2_side *side, struct loop *loop,
                      struct stream *stream);
/* All streams must have been released. */
void h2_destroy(struct h2 *connection);
/* For the stream's observer. */
void h2_receive(struct h2 *connection);
/* Call after submitting anything to the session. */
void h2_schedule(struct h2 *connection);
/* Closes every stream, as if the peer had gone. */
void h2_give_up(struct h2 *connection);

void h2_stream_attach(struct h2_stream *stream, struct h2 *connection, int32_t id);
void h2_stream_wake(struct h2_stream *stream);
/* Resets the stream unless it is closed, and forgets it. */
void h2_stream_release(struct h2_stream *stream, uint32_t error_code);

/* After the release, once nothing borrows from it. */
void h2_stream_free(struct h2_stream *stream);

/* A block of fields. It borrows from the stream until the next h2_receive(). */
struct h2_head {
    struct slice method, scheme, authority, path, status;
    struct fields fields;
    struct field storage[FIELDS_MAX + 2]; /* a side may add Host and Cookie */
};

/* False if no whole block is waiting. */
MUST_USE bool h2_take_head(struct h2_stream *stream, struct h2_head *head);
/* As declared, or LENGTH_UNKNOWN. */
int64_t h2_head_length(const struct h2_head *head);
/* Drops received bytes that have been passed on, and lets the peer send as many more. */
void h2_stream_consume(struct h2_stream *stream, size_t count);

/* Fields for nghttp2, which copies them. Values inside `secret` are never indexed (RFC 7541, section 7.1.3).
 */
struct h2_fields {
    nghttp2_nv items[FIELDS_MAX + 16];
    size_t count;
    struct slice secret;
    char length[24];
};

void h2_fields_add(struct h2_fields *list, struct slice name, struct slice value);
void h2_fields_add_all(struct h2_fields *list, struct fields fields);
void h2_fields_add_length(struct h2_fields *list, int64_t length);

/* Submit it with a head that has a body. It sends what the next two are given. */
extern const nghttp2_data_provider h2_body_provider;
void h2_stream_write(struct h2_stream *stream, struct slice bytes);
void h2_stream_end(struct h2_stream *stream, struct fields trailers);
/* Resets the stream once what it was given has left. */
void h2_stream_fail(struct h2_stream *stream);
bool h2_stream_is_congested(const struct h2_stream *stream);
bool h2_stream_made_progress(struct h2_stream *stream);

/* Between the h2*.c files. */
nghttp2_mem h2_allocator(struct h2 *connection);
/* False if it has grown when its sandbox may not, which breaks its stream. */
bool h2_weigh(struct h2 *connection);
void h2_stream_store_field(struct h2_stream *stream, struct slice name, struct slice value);
void h2_stream_end_block(struct h2_stream *stream);
