/* Readers for the kinds of value that several sections share. */
#include "loader.h"

#include "keygate/os/file.h"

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

void read_decision(struct loader *loader, struct slice value, void *field, const enum decision choices[])
{
    const char *words[DECISIONS + 1] = { 0 };
    for (size_t i = 0; choices[i] != DECISIONS; i++)
        words[i] = decision_name(choices[i]);
    *(enum decision *)field = choices[loader_choose(loader, value, words)];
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

void read_time(struct loader *loader, struct slice value, void *field)
{
    if (!time_parse(value, field))
        LOADER_ERROR(loader, "'%.*s' is not a time, such as 2030-01-31T12:00:00Z", SLICE_ARG(value));
}

void read_text(struct loader *loader, struct slice value, void *field)
{
    *(const char **)field = arena_string(loader->arena, value);
}

void read_texts(struct loader *loader, struct slice value, void *field)
{
    ARENA_PUSH(loader->arena, (struct strings *)field, arena_string(loader->arena, value));
}

void read_path(struct loader *loader, struct slice value, void *field)
{
    struct file_path path = file_path_join(loader->folder, arena_string(loader->arena, value));
    if (path.text[0] == '\0')
        LOADER_ERROR(loader, "the path is too long");
    read_text(loader, slice_of(path.text), field);
    read_texts(loader, slice_of(path.text), &loader->policy->named_files);
}

void read_paths(struct loader *loader, struct slice value, void *field)
{
    const char *path;
    read_path(loader, value, &path);
    ARENA_PUSH(loader->arena, (struct strings *)field, path);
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

void read_rate(struct loader *loader, struct slice value, void *field)
{
    if (!rate_parse(value, field))
        LOADER_ERROR(loader, "'%.*s' is not a rate, such as 10/s, 60/m or 5/10m, with a count from 1 to %d",
                     SLICE_ARG(value), RATE_COUNT_MAX);
}

void read_effect(struct loader *loader, struct slice value, void *field)
{
    if (!effect_parse(value, field))
        LOADER_ERROR(loader, "expected " EFFECT_WORDS ", not '%.*s'", SLICE_ARG(value));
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

void read_address(struct loader *loader, struct slice value, uint16_t default_port, struct endpoints *list)
{
    struct endpoint endpoint = { .port = default_port };
    if (endpoint_parse(value, &endpoint))
        ARENA_PUSH(loader->arena, list, endpoint);
    else
        LOADER_ERROR(loader, "'%.*s' is not an IP address, with or without a port", SLICE_ARG(value));
}

bool source_read(enum source source, const char *written, const char *key, struct buffer *out,
                 struct error *error)
{
    if (source == SOURCE_FILE)
        return file_read(written, out, error);
    const char *value = source == SOURCE_VARIABLE ? getenv(written) : written;
    buffer_add_text(out, value);
    return value || FAIL(error, "%s names %s, which is not set in the server's environment", key, written);
}

void *loader_find(struct loader *loader, const struct table *table, const char *kind, struct slice name)
{
    struct error error;
    void *object = named_require(table, kind, name, &error);
    if (!object)
        LOADER_ERROR(loader, "%s", error.text);
    return object;
}
