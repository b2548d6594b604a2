#include "builder.h"

enum { WARNINGS_MAX = 20, WARNING_MAX = 600, QUOTE_MAX = 80 };

void brief_inspect(struct inspection *inspection, const struct request *request, struct slice body,
                   size_t limit)
{
    *inspection = inspection_start(request, limit);
    inspection_receive(inspection, body, true);
}

static void add_once(struct draft *draft, json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (strcmp(json_string_value(json_array_get(array, i)), text) == 0)
            return;
    }
    draft->failed |= json_array_append_new(array, json_string(text)) != 0;
}

void draft_note_cut(struct draft *draft, const char *member)
{
    add_once(draft, draft->cut, member);
}

void draft_warn(struct draft *draft, const char *format, ...)
{
    if (json_array_size(draft->warnings) >= WARNINGS_MAX) {
        add_once(draft, draft->warnings, "There are more warnings. Read the whole request.");
        draft_note_cut(draft, "warnings");
        return;
    }
    struct buffer written = { 0 }, warning = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&written, format, arguments);
    va_end(arguments);
    write_excerpt(buffer_slice(&written), WARNING_MAX, &warning);
    add_once(draft, draft->warnings, buffer_string(&warning));
    draft->failed |= written.failed || warning.failed;
    buffer_free(&written);
    buffer_free(&warning);
}

struct slice draft_keep(struct draft *draft, struct buffer *text)
{
    struct slice kept = { arena_string(&draft->arena, buffer_slice(text)), text->len };
    draft->failed |= text->failed || draft->arena.failed;
    buffer_truncate(text, 0);
    return draft->arena.failed ? SLICE("") : kept;
}

static const char *keep_and_free(struct draft *draft, struct buffer *text)
{
    const char *kept = draft_keep(draft, text).ptr;
    buffer_free(text);
    return kept;
}

const char *draft_quote(struct draft *draft, struct slice text)
{
    struct buffer quote = { 0 };
    write_excerpt(text, QUOTE_MAX, &quote);
    return keep_and_free(draft, &quote);
}

const char *draft_host(struct draft *draft)
{
    struct buffer host = { 0 };
    origin_write_authority(&draft->request->origin, &host);
    return keep_and_free(draft, &host);
}
