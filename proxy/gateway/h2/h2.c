/* An HTTP/2 connection: nghttp2's callbacks, the round of work, and the defence against floods. */
#include "h2.h"

#include "keygate/net/share.h"
#include "keygate/os/clock.h"

enum {
    STREAMS_MAX = 128,
    CONNECTION_WINDOW = 16 * 1024 * 1024,
    /* A frame with no content costs 1. Content that moves earns what an honest peer spends on it. */
    CREDIT_MAX = 2000,
    CREDIT_EACH_SECOND = 100,
    CREDIT_FOR_DATA = 1,
    BYTES_FOR_CREDIT = 1024,
    QUEUED_FRAMES_MAX = 4096, /* for a peer that does not read */
    CREDIT_FOR_STREAM = 6,
};

static struct h2_stream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void note_closed(struct h2_stream *stream, uint32_t error_code)
{
    if (!stream || stream->closed)
        return;
    stream->closed = true;
    stream->error_code = error_code;
    h2_stream_wake(stream);
}

/* Resets the stream, and takes nothing more from it. Returns what a callback should. */
static int reject_malformed(nghttp2_session *session, struct h2_stream *stream)
{
    stream->malformed = true;
    note_closed(stream, NGHTTP2_PROTOCOL_ERROR);
    nghttp2_session_set_stream_user_data(session, stream->id, NULL);
    return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_PROTOCOL_ERROR) == 0
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void earn(struct h2 *connection, int64_t credit)
{
    connection->credit = connection->credit + credit < CREDIT_MAX ? connection->credit + credit : CREDIT_MAX;
}

static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *frame, void *context)
{
    (void)session;
    struct h2 *connection = context;
    if (frame->type == NGHTTP2_WINDOW_UPDATE && connection->updates_owed > 0)
        connection->updates_owed--;
    else
        earn(connection,
             frame->type == NGHTTP2_DATA && frame->length > 0 ? frame->length >= BYTES_FOR_CREDIT : -1);
    return connection->credit < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2 *connection = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (!h2_weigh(connection)) /* HPACK makes large heads cheap to send */
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    /* A stream that the peer has reset keeps its memory until it is served. */
    struct h2_stream *stream =
        connection->streams.count < 2 * STREAMS_MAX ? connection->side->accept(connection) : NULL;
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    h2_stream_attach(stream, connection, frame->hd.stream_id);
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags, void *context)
{
    (void)flags;
    (void)context;
    struct h2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (!stream)
        return 0;
    struct field field = { { (const char *)name, name_len }, { (const char *)value, value_len } };
    if (!h2_message_add_field(&stream->message, field.name, field.value)) {
        int failure = reject_malformed(session, stream);
        return failure ? failure : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; /* which skips the block's rest */
    }
    h2_stream_store_field(stream, field.name, field.value);
    /* A little too large gets a refusal. Far too large is an HPACK bomb. */
    return stream->block_bytes > 4 * HEAD_MAX ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t len,
                   void *context)
{
    (void)flags;
    (void)context;
    /* Streams' own windows bound memory. If they shared this one too, a stalled stream could block the
     * others. */
    if (nghttp2_session_consume_connection(session, len) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    struct h2_stream *stream = stream_of(session, id);
    if (!stream)
        return 0;
    if (!h2_message_may_grow_to(&stream->message, stream->received + len))
        return reject_malformed(session, stream);
    buffer_add(&stream->in, (struct slice){ (const char *)bytes, len });
    stream->received += len;
    h2_stream_wake(stream);
    return stream->in.failed ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static bool carries_message(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2 *connection = context;
    struct h2_stream *stream = carries_message(frame) ? stream_of(session, frame->hd.stream_id) : NULL;
    connection->heard_settings |= frame->hd.type == NGHTTP2_SETTINGS;
    if (!stream)
        return 0;
    bool is_block = frame->hd.type == NGHTTP2_HEADERS,
         ends = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (is_block && !h2_message_end_block(&stream->message, ends))
        return reject_malformed(session, stream);
    if (ends && !h2_message_may_end_at(&stream->message, stream->received))
        return reject_malformed(session, stream);
    if (is_block)
        h2_stream_end_block(stream);
    stream->ended |= ends;
    h2_stream_wake(stream);
    return stream->heads.failed ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int before_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct h2 *connection = context;
    connection->in_head = frame->hd.type == NGHTTP2_HEADERS;
    connection->frame_is_keyed = connection->in_head && !connection->side->accept;
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2 *connection = context;
    connection->in_head = false;
    connection->updates_owed += frame->hd.type == NGHTTP2_DATA ? 2 : 0;
    struct h2_stream *stream = carries_message(frame) ? stream_of(session, frame->hd.stream_id) : NULL;
    if (!stream)
        return 0;
    earn(connection, frame->hd.type == NGHTTP2_DATA ? CREDIT_FOR_DATA : CREDIT_FOR_STREAM);
    stream->head_sent = stream->sent_more = stream->moved = true;
    stream->end_sent |= (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    h2_stream_wake(stream);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error_code, void *context)
{
    (void)context;
    note_closed(stream_of(session, id), error_code);
    return 0;
}

static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int cause, void *context)
{
    (void)cause;
    (void)context;
    struct h2_stream *stream =
        frame->hd.type == NGHTTP2_HEADERS ? stream_of(session, frame->hd.stream_id) : NULL;
    if (stream && !stream->closed) {
        nghttp2_session_set_stream_user_data(session, stream->id, NULL);
        if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
            nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_INTERNAL_ERROR);
        note_closed(stream, frame->headers.cat == NGHTTP2_HCAT_REQUEST ? NGHTTP2_REFUSED_STREAM
                                                                       : NGHTTP2_INTERNAL_ERROR);
    }
    return 0;
}

void h2_give_up(struct h2 *connection)
{
    connection->finished = true;
    LIST_EACH(link, &connection->streams)
        note_closed(CONTAINER_OF(link, struct h2_stream, link), NGHTTP2_CONNECT_ERROR);
    h2_schedule(connection);
}

static void send_frames(struct h2 *connection)
{
    while (!connection->finished && (connection->in_head || !stream_is_congested(connection->stream))) {
        const uint8_t *bytes;
        ssize_t len = nghttp2_session_mem_send(connection->session, &bytes);
        if (len > 0) {
            stream_write(connection->stream, (struct slice){ (const char *)bytes, (size_t)len });
            /* nghttp2 has done with these bytes, but keeps their buffer for as long as the connection. */
            if (connection->frame_is_keyed)
                explicit_bzero((void *)bytes, (size_t)len);
            continue;
        }
        if (len < 0 || (!nghttp2_session_want_read(connection->session) &&
                        !nghttp2_session_want_write(connection->session)))
            h2_give_up(connection);
        return;
    }
}

static void work(struct task *task)
{
    struct h2 *connection = CONTAINER_OF(task, struct h2, work);
    struct share *share = stream_share(connection->stream);
    bool has_time = true;
    do {
        while (has_time && connection->ready.first) {
            connection->side->serve(CONTAINER_OF(list_pop(&connection->ready), struct h2_stream, ready_link));
            has_time =
                connection->finished || !connection->ready.first || share_has_time(connection->loop, share);
        }
        send_frames(connection);
        if (!h2_weigh(connection))
            h2_give_up(connection);
        has_time |= connection->finished;
    } while (has_time && connection->ready.count > 0);
    task_cancel(&connection->work); /* all that was asked for meanwhile is done, or is postponed here */
    if (connection->ready.count > 0)
        share_postpone(connection->loop, share, &connection->work);
    connection->side->settle(connection);
}

void h2_schedule(struct h2 *connection)
{
    loop_defer(connection->loop, STAGE_WORK, &connection->work);
}

static void hang_up_on(struct h2 *connection, uint32_t error_code)
{
    nghttp2_session_terminate_session(connection->session, error_code);
    send_frames(connection);
    h2_give_up(connection);
}

void h2_receive(struct h2 *connection)
{
    struct slice input = stream_input(connection->stream);
    if (input.len > 0 && !connection->finished) {
        connection->heard = clock_steady();
        millis earned = (connection->heard - connection->credited) * CREDIT_EACH_SECOND / SECOND;
        connection->credited += earned * SECOND / CREDIT_EACH_SECOND;
        earn(connection, earned);
        ssize_t result = nghttp2_session_mem_recv(connection->session, (const uint8_t *)input.ptr, input.len);
        if (result < 0 || nghttp2_session_get_outbound_queue_size(connection->session) > QUEUED_FRAMES_MAX)
            hang_up_on(connection, result == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR
                                                                          : NGHTTP2_ENHANCE_YOUR_CALM);
    }
    stream_consume(connection->stream, input.len);
    if (!h2_weigh(connection) || stream_input_state(connection->stream) != INPUT_OPEN)
        h2_give_up(connection);
    else if (input.len > 0 || connection->finished || nghttp2_session_want_write(connection->session))
        h2_schedule(connection);
}

static bool new_session(struct h2 *connection, nghttp2_session_callbacks *callbacks, nghttp2_option *options)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_before_frame_send_callback(callbacks, before_frame_sent);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_http_messaging(options, 1); /* message.h has those checks */
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 4 * HEAD_MAX);
    nghttp2_mem allocator = h2_allocator(connection);
    return (connection->side->accept ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
               &connection->session, callbacks, connection, options, &allocator) == 0;
}

bool h2_init(struct h2 *connection, const struct h2_side *side, struct loop *loop, struct stream *stream)
{
    *connection = (struct h2){
        .side = side,
        .loop = loop,
        .stream = stream,
        .work.run = work,
        .credit = CREDIT_MAX,
        .credited = clock_steady(),
    };
    nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX },
        { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 }, /* a client's only */
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool ok = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0 &&
              new_session(connection, callbacks, options) &&
              nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings,
                                      side->accept ? 1 : 2) == 0 &&
              nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0,
                                                    CONNECTION_WINDOW) == 0;
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    h2_schedule(connection);
    return ok;
}

void h2_destroy(struct h2 *connection)
{
    task_cancel(&connection->work);
    nghttp2_session_del(connection->session);
    connection->session = NULL;
}
