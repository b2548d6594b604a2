/* What an HTTP/2 connection holds: its streams' buffers, and whatever nghttp2 has allocated. */
#include "h2.h"

#include "keygate/base/wipe.h"

#include <malloc.h>

enum { STREAM_BYTES = 512 };

static void *counted(struct h2 *connection, void *memory)
{
    connection->session_bytes += malloc_usable_size(memory);
    return memory;
}

static void *allocate(size_t size, void *connection)
{
    return counted(connection, malloc(size));
}

static void *allocate_zeroed(size_t count, size_t size, void *connection)
{
    return counted(connection, calloc(count, size));
}

static void *reallocate(void *memory, size_t size, void *context)
{
    struct h2 *connection = context;
    size_t before = malloc_usable_size(memory);
    void *moved = wiping_realloc(memory, size);
    connection->session_bytes -= moved ? before : 0;
    return counted(connection, moved);
}

/* Keys pass through the session that faces the origin. */
static void deallocate(void *memory, void *context)
{
    struct h2 *connection = context;
    if (!memory)
        return;
    connection->session_bytes -= malloc_usable_size(memory);
    if (connection->side->accept)
        free(memory);
    else
        wiping_free(memory);
}

nghttp2_mem h2_allocator(struct h2 *connection)
{
    return (nghttp2_mem){ connection, allocate, deallocate, allocate_zeroed, reallocate };
}

bool h2_weigh(struct h2 *connection)
{
    if (connection->finished)
        return true; /* its stream may be gone */
    size_t bytes = sizeof *connection + connection->session_bytes;
    LIST_EACH(link, &connection->streams) {
        const struct h2_stream *stream = CONTAINER_OF(link, struct h2_stream, link);
        bytes += STREAM_BYTES + stream->heads.size + stream->in.size + stream->out.size;
        bytes += stream->out_trailers.size;
    }
    stream_carry(connection->stream, bytes);
    connection->is_overdrawn = stream_is_overdrawn(connection->stream);
    return !connection->is_overdrawn;
}
