/*
 * Large buffers that a worker has just finished with. The allocator would give them back to the kernel, and
 * the next body would pay for each page again, which costs more than reading it.
 */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/ledger.h"
#include "keygate/base/units.h"

enum { SPARE_BUFFERS_MAX = 8 };

/* Zero it, and give the holding an account. */
struct spare_buffers {
    struct spare_buffer {
        struct buffer buffer;
        millis since;
    } items[SPARE_BUFFERS_MAX];
    struct holding holding;
};

/* Makes room in `buffer` for `size` bytes in all, with a spare if one fits. A failure is left in the buffer.
 */
void spare_buffers_grow(struct spare_buffers *spares, struct buffer *buffer, size_t size);
/* As buffer_free(), but the memory may be kept as a spare. */
void spare_buffers_put(struct spare_buffers *spares, struct buffer *buffer, millis now);
/* Frees those that have been unused since before that time. */
void spare_buffers_expire(struct spare_buffers *spares, millis before);
