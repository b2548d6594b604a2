/* Readers for values that several sections of a policy share. */
#include "loader.h"

#include "keygate/os/file.h"

void read_decision(struct loader *loader, struct slice value, void *field, const enum decision choices[])
{
    const char *words[DECISIONS + 1] = { 0 };
    for (size_t i = 0; choices[i] != DECISIONS; i++)
        words[i] = decision_name(choices[i]);
    *(enum decision *)field = choices[loader_choose(loader, value, words)];
}

void read_path(struct loader *loader, struct slice value, void *field)
{
    struct file_path path = file_path_join(policy_loader(loader)->folder, arena_string(loader->arena, value));
    if (path.text[0] == '\0')
        LOADER_ERROR(loader, "the path is too long");
    read_text(loader, slice_of(path.text), field);
    read_texts(loader, slice_of(path.text), &loader_policy(loader)->named_files);
}

void read_paths(struct loader *loader, struct slice value, void *field)
{
    const char *path;
    read_path(loader, value, &path);
    ARENA_PUSH(loader->arena, (struct strings *)field, path);
}

void read_effect(struct loader *loader, struct slice value, void *field)
{
    if (!effect_parse(value, field))
        LOADER_ERROR(loader, "expected " EFFECT_WORDS ", not '%.*s'", SLICE_ARG(value));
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

void read_budget(struct loader *loader, struct slice value, void *field)
{
    struct error error;
    if (!budgets_add(field, value, &error))
        LOADER_ERROR(loader, "%s", error.text);
}
