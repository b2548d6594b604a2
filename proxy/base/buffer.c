#include "keygate/base/buffer.h"

#include "keygate/base/recycle.h"
#include "keygate/base/shortage.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_SIZE = 1024 };

static void release_memory(struct buffer *buffer)
{
    if (!buffer->data)
        return;
    if (buffer->sensitive)
        explicit_bzero(buffer->data, buffer->size);
    recycle_free(buffer->data, buffer->size);
}

/* Not realloc(), which could leave a copy of sensitive bytes behind. */
static bool grow(struct buffer *buffer, size_t needed, size_t cap)
{
    size_t size = size_min(buffer->size ? buffer->size * 2 : SMALLEST_SIZE, cap);
    if (size < needed)
        size = needed;
    char *data = recycle_malloc(size ? size : 1);
    if (!data) {
        shortage_note();
        return false;
    }
    if (buffer->len > 0)
        memcpy(data, buffer_slice(buffer).ptr, buffer->len);
    release_memory(buffer);
    buffer->data = data;
    buffer->size = size;
    buffer->start = 0;
    return true;
}

static bool make_room(struct buffer *buffer, size_t count)
{
    size_t cap = buffer->cap ? buffer->cap : BUFFER_DEFAULT_CAP;
    buffer->is_over_cap = buffer->len > cap || count > cap - buffer->len;
    if (buffer->is_over_cap)
        return false;
    if (!buffer->data || buffer->len + count > buffer->size)
        return grow(buffer, buffer->len + count, cap);
    memmove(buffer->data, buffer->data + buffer->start, buffer->len);
    buffer->start = 0;
    return true;
}

bool buffer_make_room(struct buffer *buffer, size_t count)
{
    buffer->failed = !make_room(buffer, count);
    return !buffer->failed;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, slice_of(text));
}

static inline void add_digits(struct buffer *buffer, uint64_t number, unsigned base)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number > 0);
    buffer_add(buffer, (struct slice){ digits + first, sizeof digits - first });
}

void buffer_add_number(struct buffer *buffer, uint64_t number)
{
    add_digits(buffer, number, 10);
}

void buffer_add_hex_number(struct buffer *buffer, uint64_t number)
{
    add_digits(buffer, number, 16);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int needed = vsnprintf(NULL, 0, format, again);
    va_end(again);

    char *room = buffer_reserve(buffer, needed < 0 ? SIZE_MAX : (size_t)needed + 1);
    if (!room)
        return;
    vsnprintf(room, (size_t)needed + 1, format, arguments);
    buffer_commit(buffer, (size_t)needed);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

const char *buffer_string(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 1);
    if (!end)
        return "";
    *end = '\0';
    return buffer_slice(buffer).ptr;
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    count = size_min(count, buffer->len);
    buffer->len -= count;
    buffer->start = buffer->len ? buffer->start + count : 0;
}

void buffer_truncate(struct buffer *buffer, size_t len)
{
    buffer->len = size_min(len, buffer->len);
    buffer->failed = false;
    buffer->is_over_cap = false;
}

void buffer_free(struct buffer *buffer)
{
    release_memory(buffer);
    *buffer = (struct buffer){ .cap = buffer->cap, .sensitive = buffer->sensitive };
}
