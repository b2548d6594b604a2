/* What the two HTTP/1.1 sides share: writing a body to a stream, with or without chunks. */
#pragma once

#include "keygate/http/h1_body.h"
#include "keygate/net/stream.h"

static inline void h1_send_body(struct stream *stream, bool chunked, struct slice bytes)
{
    if (bytes.len == 0)
        return; /* an empty chunk would end the body */
    if (chunked)
        h1_write_chunk_size(bytes.len, stream_output(stream));
    stream_write(stream, bytes);
    if (chunked)
        buffer_add(stream_output(stream), SLICE("\r\n"));
}

static inline void h1_send_end(struct stream *stream, bool chunked, struct fields trailers)
{
    struct buffer *output = stream_output(stream); /* also brings the flush that ends the exchange */
    if (chunked)
        h1_write_last_chunk(trailers, output);
}
