/* Finding a preset, and reading its [preset] and [parameter NAME]. */
#include "loader.h"

const struct preset_file preset_files[] = {
#include "presets.inc"
    { 0 },
};

const struct preset_file *preset_find(struct slice name, struct error *error)
{
    struct suggestion suggestion = { .typed = name };
    for (const struct preset_file *file = preset_files; file->name; file++) {
        if (slice_equal_nocase(name, slice_of(file->name)))
            return file;
        suggestion_offer(&suggestion, file->name);
    }
    error_format(error, "there is no preset '%.*s'; the nearest is '%s', and `keygate presets` lists them",
                 SLICE_ARG(name), suggestion.nearest);
    return NULL;
}

static const struct key preset_keys[] = {
    { "summary", KEY_REQUIRED_SINGLE, read_text, offsetof(struct preset, summary), NULL },
    { 0 },
};

#define AT(member) offsetof(struct preset_parameter, member)

static const struct key parameter_keys[] = {
    { "help", KEY_REQUIRED_SINGLE, read_text, AT(help), NULL },
    { "default", KEY_LIST, read_texts, AT(fallback), NULL },
    { "choices", KEY_LIST, read_texts, AT(choices), NULL },
    { "segments", KEY_SINGLE, read_count, AT(segments), NULL },
    { "not_ending", KEY_LIST, read_texts, AT(refused_endings), NULL },
    { "required", KEY_SINGLE, read_flag, AT(is_required), NULL },
    { 0 },
};

struct preset loader_read_preset(struct loader *loader, const struct ini_sections *sections)
{
    struct preset preset = { 0 };
    for (size_t i = 0; i < sections->count; i++) {
        const struct ini_section *section = &sections->items[i];
        struct preset_parameter *parameter;
        if (ini_is_kind(section, "preset")) {
            loader_read_keys(loader, preset_keys, NULL, section, &preset);
        } else if (ini_is_kind(section, "parameter") &&
                   (parameter = arena_alloc(loader->arena, sizeof *parameter))) {
            parameter->name = arena_string(loader->arena, section->name);
            loader_read_keys(loader, parameter_keys, NULL, section, parameter);
            ARENA_PUSH(loader->arena, &preset.parameters, (const struct preset_parameter *)parameter);
        }
    }
    return preset;
}

struct preset preset_describe(const struct preset_file *file, struct arena *arena,
                              struct diagnostics *diagnostics)
{
    struct ini_sections sections = { 0 };
    ini_read(file->name, file->text, arena, &sections, diagnostics);
    return loader_read_preset(&(struct loader){ .arena = arena, .diagnostics = diagnostics }, &sections);
}
