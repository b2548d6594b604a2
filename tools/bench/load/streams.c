#include "streams.h"

#include "response.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

struct lane {
    size_t status;
    size_t announced_bytes;
    size_t body_bytes;
    bool ended;
};

struct streams {
    const struct script *script;
    nghttp2_session *session;
    const uint8_t *output;
    size_t output_length;
    struct lane lanes[MAX_STREAMS];
    size_t answered[MAX_STREAMS];
    size_t answered_count;
};

static void require(ssize_t result, const char *activity)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", activity, nghttp2_strerror((int)result));
}

static struct lane *lane_of(nghttp2_session *session, int32_t stream_id)
{
    struct lane *lane = nghttp2_session_get_stream_user_data(session, stream_id);
    if (!lane)
        errx(EXIT_FAILURE, "stream %d carries no request", stream_id);
    return lane;
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    /* nghttp2 ends both strings with a NUL. */
    (void)name_length, (void)value_length, (void)flags, (void)context;
    struct lane *lane = lane_of(session, frame->hd.stream_id);
    if (strcmp((const char *)name, ":status") == 0)
        lane->status = strtoul((const char *)value, NULL, 10);
    else if (strcmp((const char *)name, "content-length") == 0)
        lane->announced_bytes = strtoul((const char *)value, NULL, 10);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *bytes,
                   size_t count, void *context)
{
    (void)flags, (void)bytes, (void)context;
    lane_of(session, stream_id)->body_bytes += count;
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    const struct streams *streams = context;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        errx(EXIT_FAILURE, "GOAWAY with %s", nghttp2_http2_strerror(frame->goaway.error_code));
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    struct lane *lane = lane_of(session, frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_HEADERS)
        response_check_head(lane->status, lane->announced_bytes, streams->script->response_bytes);
    lane->ended = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error, void *context)
{
    struct streams *streams = context;
    const struct lane *lane = lane_of(session, stream_id);
    if (error != NGHTTP2_NO_ERROR || !lane->ended)
        errx(EXIT_FAILURE, "a stream was reset with %s", nghttp2_http2_strerror(error));
    if (lane->body_bytes != streams->script->response_bytes)
        errx(EXIT_FAILURE, "a body has %zu bytes, not %zu", lane->body_bytes,
             streams->script->response_bytes);
    streams->answered[streams->answered_count++] = (size_t)(lane - streams->lanes);
    return 0;
}

struct streams *streams_new(const struct script *script)
{
    static const nghttp2_settings_entry no_push = { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 };
    struct streams *streams = calloc(1, sizeof *streams);
    nghttp2_session_callbacks *callbacks = NULL;
    if (!streams || nghttp2_session_callbacks_new(&callbacks))
        err(EXIT_FAILURE, "cannot hold a connection's streams");
    streams->script = script;
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    require(nghttp2_session_client_new(&streams->session, callbacks, streams), "starting HTTP/2");
    nghttp2_session_callbacks_del(callbacks);
    require(nghttp2_submit_settings(streams->session, NGHTTP2_FLAG_NONE, &no_push, 1), "starting HTTP/2");
    return streams;
}

void streams_free(struct streams *streams)
{
    if (streams)
        nghttp2_session_del(streams->session);
    free(streams);
}

void streams_request(struct streams *streams, size_t lane)
{
    streams->lanes[lane] = (struct lane){ 0 };
    require(nghttp2_submit_request(streams->session, NULL, streams->script->fields, SCRIPT_FIELDS, NULL,
                                   &streams->lanes[lane]),
            "starting a stream");
}

size_t streams_output(struct streams *streams, const uint8_t **bytes)
{
    if (streams->output_length == 0) {
        ssize_t count = nghttp2_session_mem_send(streams->session, &streams->output);
        require(count, "writing HTTP/2");
        streams->output_length = (size_t)count;
    }
    *bytes = streams->output;
    return streams->output_length;
}

void streams_output_sent(struct streams *streams)
{
    streams->output_length = 0;
}

void streams_input(struct streams *streams, const uint8_t *bytes, size_t count)
{
    require(nghttp2_session_mem_recv(streams->session, bytes, count), "reading HTTP/2");
    if (!nghttp2_session_want_read(streams->session))
        errx(EXIT_FAILURE, "the server broke the rules of HTTP/2");
}

bool streams_take_answered(struct streams *streams, size_t *lane)
{
    if (streams->answered_count == 0)
        return false;
    *lane = streams->answered[--streams->answered_count];
    return true;
}
