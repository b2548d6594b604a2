/* One HTTP/2 stream's buffers. A stored block of fields is NAME NUL VALUE NUL, repeated, and then a NUL. */
#include "h2.h"

enum {
    PSEUDO_FIELDS_MAX = 4,
    OUT_LIMIT = 64 * 1024,
    FRAME_PAYLOAD = 16 * 1024 - 9, /* so that a frame fills one TLS record exactly */
    /* Streams start with HTTP/2's 64 KiB, so that many are cheap. A few that prove long get enough for a far
       peer. */
    WIDE_WINDOW = 1024 * 1024,
    WIDEN_AFTER = 128 * 1024,
    WIDE_STREAMS_MAX = 4,
};

void h2_stream_attach(struct h2_stream *stream, struct h2 *connection, int32_t id)
{
    *stream = (struct h2_stream){ .connection = connection,
                                  .id = id,
                                  .message.is_request = connection->side->accept != NULL,
                                  .heads.cap = 4 * HEAD_MAX };
    list_append(&connection->streams, &stream->link);
}

void h2_stream_wake(struct h2_stream *stream)
{
    if (!stream->ready_link.list)
        list_append(&stream->connection->ready, &stream->ready_link);
    h2_schedule(stream->connection);
}

void h2_stream_release(struct h2_stream *stream, uint32_t error_code)
{
    struct h2 *connection = stream->connection;
    nghttp2_session_set_stream_user_data(connection->session, stream->id, NULL);
    if (!stream->closed &&
        nghttp2_submit_rst_stream(connection->session, NGHTTP2_FLAG_NONE, stream->id, error_code) != 0)
        h2_give_up(connection);
    stream->closed = true;
    connection->wide_streams -= stream->wide;
    list_remove(&stream->link);
    list_remove(&stream->ready_link);
    h2_schedule(connection);
}

void h2_stream_free(struct h2_stream *stream)
{
    buffer_free(&stream->heads);
    buffer_free(&stream->in);
    buffer_free(&stream->out);
    buffer_free(&stream->out_trailers);
}

static void store(struct buffer *block, struct slice name, struct slice value)
{
    size_t len = name.len + value.len + 2;
    char *room = buffer_reserve(block, len);
    if (!room)
        return;
    memcpy(room, name.ptr, name.len);
    room[name.len] = '\0';
    if (value.len > 0)
        memcpy(room + name.len + 1, value.ptr, value.len);
    room[len - 1] = '\0';
    buffer_commit(block, len);
}

void h2_stream_store_field(struct h2_stream *stream, struct slice name, struct slice value)
{
    stream->block_bytes += name.len + value.len + sizeof ": \r\n" - 1;
    stream->oversized |=
        ++stream->block_fields > FIELDS_MAX + PSEUDO_FIELDS_MAX || stream->block_bytes > HEAD_MAX;
    if (!stream->oversized)
        store(&stream->heads, name, value);
}

void h2_stream_end_block(struct h2_stream *stream)
{
    buffer_add_byte(&stream->heads, '\0');
    stream->whole_heads++;
    stream->block_fields = stream->block_bytes = 0;
}

static struct slice *pseudo_field(struct h2_head *head, struct slice name)
{
    return slice_equal(name, SLICE(":method"))      ? &head->method
           : slice_equal(name, SLICE(":scheme"))    ? &head->scheme
           : slice_equal(name, SLICE(":authority")) ? &head->authority
           : slice_equal(name, SLICE(":path"))      ? &head->path
           : slice_equal(name, SLICE(":status"))    ? &head->status
                                                    : NULL;
}

bool h2_take_head(struct h2_stream *stream, struct h2_head *head)
{
    if (stream->whole_heads == 0)
        return false;
    stream->whole_heads--;
    head->method = head->scheme = head->authority = head->path = head->status = (struct slice){ 0 };
    head->fields = (struct fields){ head->storage, 0 };

    struct slice rest = buffer_slice(&stream->heads);
    for (struct slice name; (name = slice_next(&rest, '\0')).len > 0;) {
        struct slice value = slice_next(&rest, '\0'),
                     *pseudo = name.ptr[0] == ':' ? pseudo_field(head, name) : NULL;
        if (pseudo)
            *pseudo = value;
        else if (head->fields.count < FIELDS_MAX)
            head->fields.items[head->fields.count++] = (struct field){ name, value };
        else
            stream->oversized = true;
    }
    buffer_consume(&stream->heads, stream->heads.len - rest.len);
    return true;
}

int64_t h2_head_length(const struct h2_head *head)
{
    const struct field *declared = fields_find(head->fields, SLICE("content-length"));
    uint64_t length;
    return declared && slice_to_number(declared->value, INT64_MAX, &length) ? (int64_t)length
                                                                            : LENGTH_UNKNOWN;
}

void h2_stream_consume(struct h2_stream *stream, size_t count)
{
    struct h2 *connection = stream->connection;
    buffer_consume(&stream->in, count);
    if (stream->in.len == 0)
        buffer_free(&stream->in);
    if (count == 0 || stream->closed || stream->ended)
        return;
    if (nghttp2_session_consume_stream(connection->session, stream->id, count) != 0)
        h2_give_up(connection);
    if (!stream->wide && stream->received >= WIDEN_AFTER && connection->wide_streams < WIDE_STREAMS_MAX) {
        stream->wide = nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE,
                                                             stream->id, WIDE_WINDOW) == 0;
        connection->wide_streams += stream->wide;
    }
    h2_schedule(connection);
}

void h2_fields_add(struct h2_fields *list, struct slice name, struct slice value)
{
    bool secret = (uintptr_t)value.ptr - (uintptr_t)list->secret.ptr < list->secret.len;
    if (list->count < COUNT_OF(list->items))
        list->items[list->count++] =
            (nghttp2_nv){ (uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len,
                          secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE };
}

void h2_fields_add_all(struct h2_fields *list, struct fields fields)
{
    for (size_t i = 0; i < fields.count; i++)
        h2_fields_add(list, fields.items[i].name, fields.items[i].value);
}

void h2_fields_add_length(struct h2_fields *list, int64_t length)
{
    if (length == LENGTH_UNKNOWN)
        return;
    size_t first = sizeof list->length;
    do
        list->length[--first] = (char)('0' + length % 10);
    while ((length /= 10) > 0);
    h2_fields_add(list, SLICE("content-length"),
                  (struct slice){ list->length + first, sizeof list->length - first });
}

static bool submit_trailers(struct h2_stream *stream)
{
    struct h2_fields list = { .count = 0 };
    for (struct slice rest = buffer_slice(&stream->out_trailers); rest.len > 0;) {
        struct slice name = slice_next(&rest, '\0');
        h2_fields_add(&list, name, slice_next(&rest, '\0'));
    }
    return nghttp2_submit_trailer(stream->connection->session, stream->id, list.items, list.count) == 0;
}

static ssize_t provide_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *context)
{
    (void)source;
    (void)context;
    struct h2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream)
        return NGHTTP2_ERR_DEFERRED; /* its reset is on the way */
    if (stream->out.failed || stream->out_trailers.failed ||
        (stream->out.len == 0 && stream->out_state == OUT_FAILS))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (stream->out.len == 0 && stream->out_state == OUT_OPEN)
        return NGHTTP2_ERR_DEFERRED;

    size_t len = size_min(stream->out.len, size_min(room, FRAME_PAYLOAD));
    memcpy(out, buffer_slice(&stream->out).ptr, len);
    stream->connection->frame_is_keyed = stream->out.sensitive;
    buffer_consume(&stream->out, len);
    if (stream->out.len > 0)
        return (ssize_t)len;
    buffer_free(&stream->out);
    if (stream->out_state == OUT_ENDS) {
        *flags |=
            NGHTTP2_DATA_FLAG_EOF | (stream->out_trailers.len > 0 ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (stream->out_trailers.len > 0 && !submit_trailers(stream))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)len;
}

const nghttp2_data_provider h2_body_provider = { .read_callback = provide_body };

static void resume(struct h2_stream *stream)
{
    if (!stream->closed)
        nghttp2_session_resume_data(stream->connection->session,
                                    stream->id); /* fails if it was not waiting */
    h2_schedule(stream->connection);
}

void h2_stream_write(struct h2_stream *stream, struct slice bytes)
{
    buffer_add(&stream->out, bytes);
    resume(stream);
}

void h2_stream_end(struct h2_stream *stream, struct fields trailers)
{
    for (size_t i = 0; i < trailers.count; i++)
        store(&stream->out_trailers, trailers.items[i].name, trailers.items[i].value);
    stream->out_state = OUT_ENDS;
    resume(stream);
}

void h2_stream_fail(struct h2_stream *stream)
{
    stream->out_state = OUT_FAILS;
    resume(stream);
}

bool h2_stream_is_congested(const struct h2_stream *stream)
{
    return stream->out.len >= OUT_LIMIT;
}

bool h2_stream_made_progress(struct h2_stream *stream)
{
    bool moved = stream->moved;
    stream->moved = false;
    return moved;
}
