#include "spare_buffers.h"

enum { SMALLEST_KEPT = 256 * 1024, BYTES_MAX = 64 * 1024 * 1024 };

static size_t total_size(const struct spare_buffers *spares)
{
    size_t total = 0;
    for (size_t i = 0; i < SPARE_BUFFERS_MAX; i++)
        total += spares->items[i].buffer.size;
    return total;
}

/* The smallest that is large enough, unless it would waste half of itself. Otherwise NULL. */
static struct buffer *best_fit(struct spare_buffers *spares, size_t size)
{
    struct buffer *best = NULL;
    for (size_t i = 0; i < SPARE_BUFFERS_MAX; i++) {
        struct buffer *each = &spares->items[i].buffer;
        if (each->size >= size && each->size / 2 < size && (!best || each->size < best->size))
            best = each;
    }
    return best;
}

void spare_buffers_grow(struct spare_buffers *spares, struct buffer *buffer, size_t size)
{
    if (buffer->size >= size || buffer->failed)
        return;
    struct buffer *spare = best_fit(spares, size);
    if (!spare) {
        /* A conversation grows with each turn, and should still fit next time. */
        size_t roomy = size < SMALLEST_KEPT ? size : size_min(size + size / 8, buffer->cap);
        IGNORE_RESULT(buffer_reserve(buffer, (roomy > size ? roomy : size) - buffer->len));
        return;
    }
    struct buffer grown = {
        .data = spare->data, .size = spare->size, .cap = buffer->cap, .sensitive = buffer->sensitive
    };
    *spare = (struct buffer){ 0 };
    holding_set(&spares->holding, total_size(spares));
    buffer_add(&grown, buffer_slice(buffer));
    buffer_free(buffer);
    *buffer = grown;
}

/* An empty place, or else that of the one that has been unused longest. */
static struct spare_buffer *place_for_another(struct spare_buffers *spares)
{
    struct spare_buffer *place = &spares->items[0];
    for (size_t i = 1; i < SPARE_BUFFERS_MAX && place->buffer.data; i++) {
        if (!spares->items[i].buffer.data || spares->items[i].since < place->since)
            place = &spares->items[i];
    }
    return place;
}

void spare_buffers_put(struct spare_buffers *spares, struct buffer *buffer, millis now)
{
    if (buffer->sensitive || buffer->size < SMALLEST_KEPT || total_size(spares) + buffer->size > BYTES_MAX) {
        buffer_free(buffer);
        return;
    }
    struct spare_buffer *place = place_for_another(spares);
    buffer_free(&place->buffer);
    *place = (struct spare_buffer){ *buffer, now };
    *buffer = (struct buffer){ .cap = buffer->cap };
    if (!holding_set(&spares->holding, total_size(spares)))
        spare_buffers_expire(spares, NEVER); /* memory is short */
}

void spare_buffers_expire(struct spare_buffers *spares, millis before)
{
    for (size_t i = 0; i < SPARE_BUFFERS_MAX; i++) {
        if (spares->items[i].since < before)
            buffer_free(&spares->items[i].buffer);
    }
    holding_set(&spares->holding, total_size(spares));
}
