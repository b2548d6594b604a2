/* Finding a preset, and reading its [preset] and [parameter NAME]. */
#include "loader.h"

const struct preset_file preset_files[] = {
#include "presets.inc"
    { 0 },
};

static const struct preset_file shared_files[] = {
#include "shared_by_presets.inc"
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

const struct preset_file *preset_find_shared(struct slice name)
{
    for (const struct preset_file *file = shared_files; file->name; file++) {
        if (slice_equal_nocase(name, slice_of(file->name)))
            return file;
    }
    return NULL;
}

static void read_shared_file(struct loader *loader, struct slice name, void *includes)
{
    if (preset_find_shared(name))
        read_texts(loader, name, includes);
    else
        LOADER_ERROR(loader, "there is no shared file '%.*s'", SLICE_ARG(name));
}

static const struct key preset_keys[] = {
    { "summary", KEY_REQUIRED_SINGLE, read_text, offsetof(struct preset, summary), NULL,
      "One line on what the preset covers." },
    { "usage", KEY_SINGLE, read_flag, offsetof(struct preset, counts_usage), "`no`",
      "`yes` if the service is a model's, so that all its rules count usage." },
    { "include", KEY_LIST, read_shared_file, offsetof(struct preset, includes), NULL,
      "Files of `conf/presets/shared/`, without `.ini`, whose `[shared]` and `[list]` sections the preset may use. "
      "`keygate presets NAME` prints one." },
    { 0 },
};

const struct section_kind preset_section = {
    .name = "preset",
    .heading = "[preset]",
    .description =
        "Opens a preset's file. The file then has a `[credential]`, and a `[rule GROUP]` for each shape "
        "of request. The groups are `read`, `draft`, `submit`, `irreversible` and `login`. A rule of "
        "any other name is a guard, which must deny or mask. A rule that says `use = NAME` gets the "
        "lines of `[shared NAME]`. Any `[service]`, `[profile]` and `[test]` sections only test the "
        "preset.\n\n"
        "A word with `{PARAMETER}` in it is repeated for each of the parameter's values, and `{name}` "
        "is the service's name. A section with `when = P is VALUE`, `when = P is set` or `when = P is "
        "unset` applies only then. A rule with `{each:NAME}` in it is repeated for each `item = TEXT` line of `[list NAME]`, "
        "with that text in its place.",
    .keys = preset_keys,
};

#define AT(member) offsetof(struct preset_parameter, member)

static const struct key parameter_keys[] = {
    { "help", KEY_REQUIRED_SINGLE, read_text, AT(help), NULL, "What the parameter means." },
    { "default", KEY_LIST, read_texts, AT(fallback), NULL, "Its values, if the service gives none." },
    { "choices", KEY_LIST, read_texts, AT(choices), NULL,
      "The values that it may have. It then takes one value rather than a list." },
    { "segments", KEY_SINGLE, read_count, AT(segments), "any",
      "For a value with a variable: how many parts it must have between slashes." },
    { "not_ending", KEY_LIST, read_texts, AT(refused_endings), NULL,
      "For a value with a variable: endings that it may not have." },
    { "required", KEY_SINGLE, read_flag, AT(is_required), "`no`", "`yes` if every service must give it." },
    { 0 },
};

const struct section_kind parameter_section = {
    .name = "parameter",
    .heading = "[parameter NAME]",
    .description = "Belongs in a preset's file, and declares a key that a `[service]` can give.",
    .keys = parameter_keys,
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
