/* What an HTTP/2 connection holds: its streams' buffers, and whatever nghttp2 has allocated. */
#include "h2.h"

#include "keygate/base/recycle.h"

enum { STREAM_BYTES = 512 };

/* One of nghttp2's allocations. It does not tell their size when it frees them. */
struct block {
    size_t size; /* of the whole */
    max_align_t data[];
};

static void *allocate(size_t size, void *context)
{
    struct h2 *connection = context;
    if (__builtin_add_overflow(size, sizeof(struct block), &size))
        return NULL;
    struct block *block = recycle_malloc(size);
    if (!block)
        return NULL;
    block->size = size;
    connection->session_bytes += size + size / 4; /* at most, once it has been rounded up */
    return block->data;
}

/* Keys pass through the session that faces the origin. */
static void deallocate(void *memory, void *context)
{
    struct h2 *connection = context;
    if (!memory)
        return;
    struct block *block = CONTAINER_OF(memory, struct block, data);
    size_t size = block->size;
    connection->session_bytes -= size + size / 4;
    if (!connection->side->accept)
        explicit_bzero(block, size);
    recycle_free(block, size);
}

static void *allocate_zeroed(size_t count, size_t size, void *connection)
{
    void *memory = __builtin_mul_overflow(count, size, &size) ? NULL : allocate(size, connection);
    return memory ? memset(memory, 0, size) : NULL;
}

static void *reallocate(void *memory, size_t size, void *connection)
{
    void *moved = allocate(size, connection);
    if (!moved || !memory)
        return moved;
    memcpy(moved, memory,
           size_min(size, CONTAINER_OF(memory, struct block, data)->size - sizeof(struct block)));
    deallocate(memory, connection);
    return moved;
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
