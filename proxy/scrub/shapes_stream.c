/* Searching a text that comes in pieces. Each is searched with the end of what came before. */
#include "shapes_internal.h"

enum {
    CONTEXT = 32, /* before a prefix, which shows whether that is inside a word */
    KEPT = CONTEXT + PREFIX_REACH,
    SHORT_WAIT_MAX = 1024,
};

static void keep_end(struct shape_stream *stream, size_t count)
{
    size_t dropped = stream->window.len - size_min(stream->window.len, count);
    buffer_consume(&stream->window, dropped);
    stream->offset += dropped;
}

bool shape_stream_pass(struct shape_stream *stream, const struct shapes *shapes, struct slice bytes,
                       bool is_last, struct shape_listener listener)
{
    struct buffer *window = &stream->window;
    bool is_whole = is_last && window->len == 0;
    if (bytes.len == 0 && (!is_last || stream->undecided == 0))
        return true;
    window->sensitive = true;
    if (!is_whole)
        buffer_add(window, bytes);
    if (window->failed)
        return false;
    /* A long secret that trickles in is not searched over and over. */
    stream->unsearched += bytes.len;
    if (!is_last && stream->undecided > SHORT_WAIT_MAX && stream->unsearched < stream->undecided / 8) {
        stream->undecided += bytes.len;
        return true;
    }
    struct shape_search search = { .shapes = shapes,
                                   .text = is_whole ? bytes : buffer_slice(window),
                                   .from = stream->offset > 0 ? CONTEXT : 0,
                                   .offset = stream->offset,
                                   .is_open = !is_last,
                                   .listener = listener };
    shape_search_run(&search);
    stream->unsearched = 0;
    stream->undecided = search.text.len - search.undecided_from;
    keep_end(stream, stream->undecided > PREFIX_REACH ? CONTEXT + stream->undecided : KEPT);
    return !search.failed;
}

void shape_stream_skip(struct shape_stream *stream, struct slice bytes)
{
    if (bytes.len == 0)
        return;
    if (bytes.len > KEPT) {
        keep_end(stream, 0);
        stream->offset += bytes.len - KEPT;
        bytes = slice_from(bytes, bytes.len - KEPT);
    }
    stream->window.sensitive = true;
    buffer_add(&stream->window, bytes);
    keep_end(stream, KEPT);
}

void shape_stream_free(struct shape_stream *stream)
{
    buffer_free(&stream->window);
    *stream = (struct shape_stream){ .offset = 0 };
}
