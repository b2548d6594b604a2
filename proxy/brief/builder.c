#include "builder.h"

enum { WARNINGS_MAX = 20, WARNING_MAX = 600, QUOTE_MAX = 80 };

void brief_inspect(struct inspection *inspection, const struct request *request, struct slice body,
                   size_t limit)
{
    *inspection = inspection_start(request, limit);
    inspection_receive(inspection, body, true);
}

static void add_once(struct builder *builder, json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (strcmp(json_string_value(json_array_get(array, i)), text) == 0)
            return;
    }
    builder->failed |= json_array_append_new(array, json_string(text)) != 0;
}

void builder_note_cut(struct builder *builder, const char *member)
{
    add_once(builder, builder->cut, member);
}

void builder_warn(struct builder *builder, const char *format, ...)
{
    if (json_array_size(builder->warnings) >= WARNINGS_MAX) {
        add_once(builder, builder->warnings, "There are more warnings. Read the whole request.");
        builder_note_cut(builder, "warnings");
        return;
    }
    struct buffer written = { 0 }, warning = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&written, format, arguments);
    va_end(arguments);
    write_excerpt(buffer_slice(&written), WARNING_MAX, &warning);
    add_once(builder, builder->warnings, buffer_string(&warning));
    builder->failed |= written.failed || warning.failed;
    buffer_free(&written);
    buffer_free(&warning);
}

struct slice builder_keep(struct builder *builder, struct buffer *text)
{
    struct slice kept = { arena_string(&builder->arena, buffer_slice(text)), text->len };
    builder->failed |= text->failed || builder->arena.failed;
    buffer_truncate(text, 0);
    return builder->arena.failed ? SLICE("") : kept;
}

static const char *keep_and_free(struct builder *builder, struct buffer *text)
{
    const char *kept = builder_keep(builder, text).ptr;
    buffer_free(text);
    return kept;
}

const char *builder_quote(struct builder *builder, struct slice text)
{
    struct buffer quote = { 0 };
    write_excerpt(text, QUOTE_MAX, &quote);
    return keep_and_free(builder, &quote);
}

const char *builder_host(struct builder *builder)
{
    struct buffer host = { 0 };
    origin_write_authority(&builder->request->origin, &host);
    return keep_and_free(builder, &host);
}
