/*
 * A growing run of bytes with a cap: written at the end, consumed from the front.
 *
 * A write that would pass the cap, or finds no memory, sets `failed`, and later writes do nothing. So code
 * writes a whole message and checks once. A zeroed buffer is empty and has the default cap.
 */
#pragma once

#include "keygate/base/slice.h"

#include <stdarg.h>

enum { BUFFER_DEFAULT_CAP = 4 * 1024 * 1024 };

struct buffer {
    char *data;
    size_t start; /* bytes before this have been consumed */
    size_t len;
    size_t size;
    size_t cap;
    bool failed;
    bool is_over_cap; /* it failed at its cap, and not for want of memory */
    bool sensitive;   /* wipe memory before giving it back */
};

/* The bytes that have not been consumed, valid until the next write. */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){ buffer->data ? buffer->data + buffer->start : "", buffer->len };
}

/* The slow half of buffer_reserve(). */
MUST_USE bool buffer_make_room(struct buffer *buffer, size_t count);

/* Room for `count` more bytes, or NULL. buffer_commit() then says how many were written. */
MUST_USE static inline char *buffer_reserve(struct buffer *buffer, size_t count)
{
    bool fits = buffer->data && count <= buffer->size - buffer->start - buffer->len;
    if (buffer->failed || (!fits && !buffer_make_room(buffer, count)))
        return NULL;
    return buffer->data + buffer->start + buffer->len;
}

/* Counts `count` bytes, written into the room from buffer_reserve(), as content. */
static inline void buffer_commit(struct buffer *buffer, size_t count)
{
    buffer->len += count;
}

/* Appends the bytes. It is inline because most of what is added is a few bytes of known length. */
static inline void buffer_add(struct buffer *buffer, struct slice bytes)
{
    char *room = bytes.len ? buffer_reserve(buffer, bytes.len) : NULL;
    if (!room)
        return;
    memcpy(room, bytes.ptr, bytes.len);
    buffer_commit(buffer, bytes.len);
}

/* Appends one byte. */
static inline void buffer_add_byte(struct buffer *buffer, char byte)
{
    buffer_add(buffer, (struct slice){ &byte, 1 });
}

/* Appends a string, without its terminator. */
void buffer_add_text(struct buffer *buffer, const char *text);
/* Appends a number in decimal. */
void buffer_add_number(struct buffer *buffer, uint64_t number);
/* Appends a number in lower-case hex, with no prefix. */
void buffer_add_hex_number(struct buffer *buffer, uint64_t number);
/* Appends what printf() would print. */
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* Appends what vprintf() would print. */
PRINTF_LIKE(2, 0) void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);

/* The content with a terminator after it, valid until the next write. "" if the buffer has failed. */
const char *buffer_string(struct buffer *buffer);

/* Drops up to `count` bytes from the front. */
void buffer_consume(struct buffer *buffer, size_t count);
/* Keeps the first `len` bytes, and forgets a failure. */
void buffer_truncate(struct buffer *buffer, size_t len);
/* Gives the memory back. The buffer keeps its cap and sensitivity, and can be used again. */
void buffer_free(struct buffer *buffer);
