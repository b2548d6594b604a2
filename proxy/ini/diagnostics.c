#include "keygate/ini/diagnostics.h"

#include "keygate/base/buffer.h"

enum { LISTED_MAX = 1000, MESSAGE_MAX = 1000 };

static bool comes_before(const struct diagnostic *a, const struct diagnostic *b)
{
    return strcmp(a->location.file, b->location.file) == 0 && a->location.line < b->location.line;
}

/* One line of a [service] stands for many, which may all have the same fault. */
static bool is_listed(const struct diagnostics *diagnostics, struct location location, struct slice message)
{
    for (size_t i = 0; i < diagnostics->count; i++) {
        const struct diagnostic *each = &diagnostics->items[i];
        if (each->location.line == location.line && slice_equal(slice_of(each->message), message) &&
            slice_equal(slice_of(each->location.file), slice_of(location.file)))
            return true;
    }
    return false;
}

PRINTF_LIKE(4, 0)
static void add(struct diagnostics *diagnostics, bool is_error, struct location location, const char *format,
                va_list arguments)
{
    diagnostics->errors += is_error;
    if (diagnostics->count >= LISTED_MAX && !(is_error && diagnostics->errors == 1))
        return;
    struct buffer message = { 0 };
    buffer_vprintf(&message, format, arguments);
    if (is_listed(diagnostics, location, buffer_slice(&message))) {
        buffer_free(&message);
        return;
    }
    struct diagnostic added = {
        .is_error = is_error,
        .location = { arena_string(&diagnostics->arena, slice_of(location.file)), location.line },
        .message = arena_string(&diagnostics->arena, slice_head(buffer_slice(&message), MESSAGE_MAX)),
    };
    buffer_free(&message);

    size_t at = diagnostics->count;
    ARENA_PUSH(&diagnostics->arena, diagnostics, added);
    for (; at < diagnostics->count && at > 0 && comes_before(&added, &diagnostics->items[at - 1]); at--) {
        diagnostics->items[at] = diagnostics->items[at - 1];
        diagnostics->items[at - 1] = added;
    }
}

void diagnostics_error(struct diagnostics *diagnostics, struct location location, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(diagnostics, true, location, format, arguments);
    va_end(arguments);
}

void diagnostics_warn(struct diagnostics *diagnostics, struct location location, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(diagnostics, false, location, format, arguments);
    va_end(arguments);
}

void diagnostics_free(struct diagnostics *diagnostics)
{
    arena_free(&diagnostics->arena);
    *diagnostics = (struct diagnostics){ 0 };
}
