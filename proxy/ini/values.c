/* Readers for the kinds of value that several sections share. */
#include "keygate/ini/loader.h"

#include "keygate/base/units.h"
#include "keygate/http/host_pattern.h"
#include "keygate/inspect/json.h"

enum { COUNT_MAX = 1000000 };

size_t loader_choose(struct loader *loader, struct slice value, const char *const words[])
{
    struct buffer choices = { 0 };
    size_t i = 0;
    for (; words[i] && !slice_equal_nocase(value, slice_of(words[i])); i++)
        buffer_printf(&choices, "%s'%s'", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    if (!words[i])
        LOADER_ERROR(loader, "expected %s, not '%.*s'", buffer_string(&choices), SLICE_ARG(value));
    buffer_free(&choices);
    return words[i] ? i : 0;
}

struct slice loader_keep(struct loader *loader, struct buffer *text)
{
    struct slice kept = slice_of(arena_string(loader->arena, buffer_slice(text)));
    loader->arena->failed |= text->failed;
    buffer_free(text);
    return kept;
}

struct slice loader_printf(struct loader *loader, const char *format, ...)
{
    struct buffer text = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return loader_keep(loader, &text);
}

void read_flag(struct loader *loader, struct slice value, void *field)
{
    *(bool *)field = loader_choose(loader, value, (const char *const[]){ "no", "yes", NULL }) == 1;
}

void read_text(struct loader *loader, struct slice value, void *field)
{
    *(const char **)field = arena_string(loader->arena, value);
}

void read_texts(struct loader *loader, struct slice value, void *field)
{
    ARENA_PUSH(loader->arena, (struct strings *)field, arena_string(loader->arena, value));
}

void read_count(struct loader *loader, struct slice value, void *field)
{
    uint64_t count;
    if (slice_to_number(value, COUNT_MAX, &count) && count > 0)
        *(unsigned *)field = (unsigned)count;
    else
        LOADER_ERROR(loader, "'%.*s' is not a whole number from 1 to %d", SLICE_ARG(value), COUNT_MAX);
}

void read_duration(struct loader *loader, struct slice value, void *field)
{
    if (!duration_parse(value, field))
        LOADER_ERROR(loader, "'%.*s' is not a duration, such as 90s, 15m, 8h or 30d", SLICE_ARG(value));
}

void read_time(struct loader *loader, struct slice value, void *field)
{
    if (!time_parse(value, field))
        LOADER_ERROR(loader, "'%.*s' is not a time with a zone, such as 2030-01-31T12:00:00Z",
                     SLICE_ARG(value));
}

void read_rate(struct loader *loader, struct slice value, void *field)
{
    if (!rate_parse(value, field))
        LOADER_ERROR(loader, "'%.*s' is not a rate, such as 10/s, 60/m or 5/10m, with a count from 1 to %d",
                     SLICE_ARG(value), RATE_COUNT_MAX);
}

void read_host(struct loader *loader, struct slice value, void *field)
{
    struct host_pattern pattern;
    struct error error;
    if (host_pattern_parse(value, &pattern, &error))
        ARENA_PUSH(loader->arena, (struct host_patterns *)field, pattern);
    else
        LOADER_ERROR(loader, "%s", error.text);
}

void read_pointer(struct loader *loader, struct slice value, void *field)
{
    if (!json_pointer_is_valid(value))
        LOADER_ERROR(loader, "'%.*s' is not a JSON pointer, such as /data/key", SLICE_ARG(value));
    read_text(loader, value, field);
}
