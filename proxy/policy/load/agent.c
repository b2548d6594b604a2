#include "keygate/policy/agent.h"

#include "loader.h"

const struct preset_file agent_files[] = {
#include "agents.inc"
    { 0 },
};

static bool check_home_path(struct loader *loader, struct slice path)
{
    bool is_inside = path.len > 0 && !slice_starts_with(path, SLICE("~"));
    for (struct slice rest = path; is_inside && rest.len > 0;) {
        struct slice part = slice_next(&rest, '/');
        is_inside = part.len > 0 && !slice_equal(part, SLICE(".")) && !slice_equal(part, SLICE(".."));
    }
    if (!is_inside)
        LOADER_ERROR(loader, "'%.*s' is not a path from the home folder, such as .config/tool",
                     SLICE_ARG(path));
    return is_inside;
}

static void read_home_path(struct loader *loader, struct slice value, void *field)
{
    if (check_home_path(loader, value))
        read_texts(loader, value, field);
}

static void read_setting(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value, name;
    if (!slice_take_until(&rest, '=', &name))
        LOADER_ERROR(loader, "'%.*s' is not NAME=VALUE", SLICE_ARG(value));
    else if (loader_check_variable(loader, arena_string(loader->arena, name), "set"))
        read_texts(loader, value, field);
}

static void read_object(struct loader *loader, struct slice value, void *field)
{
    json_t *object = view_parse(value, 0, NULL);
    if (json_is_object(object))
        read_texts(loader, value, field);
    else
        LOADER_ERROR(loader, "'default' takes a JSON object");
    json_decref(object);
}

#define AT(member) offsetof(struct agent, member)

static const struct key agent_keys[] = {
    { "keys", KEY_LIST, read_texts, AT(keys), NULL },
    { "login_advice", KEY_SINGLE, read_text, AT(login_advice), NULL },
    { "set", KEY_LIST, read_setting, AT(set), NULL },
    { "unset", KEY_LIST, read_texts, AT(unset), NULL },
    { "arguments", KEY_LIST, read_texts, AT(arguments), NULL },
    { "copy", KEY_LIST, read_home_path, AT(copied), NULL },
    { "login", KEY_LIST, read_home_path, AT(logins), NULL },
    { "background", KEY_LIST, read_texts, AT(background), NULL },
    { "netrc", KEY_SINGLE, read_flag, AT(needs_netrc), NULL },
    { 0 },
};

#define IN_FILE(member) offsetof(struct agent_file, member)

static const struct key file_keys[] = {
    { "when", KEY_SINGLE, read_text, IN_FILE(when), NULL },
    { "text", KEY_SINGLE, read_text, IN_FILE(text), NULL },
    { "default", KEY_LINES, read_object, IN_FILE(defaults), NULL },
    { "take", KEY_LIST, read_texts, IN_FILE(taken), NULL },
    { "drop", KEY_LIST, read_texts, IN_FILE(dropped), NULL },
    { 0 },
};

struct agent agent_read(const char *path, struct slice text, struct arena *arena,
                        struct diagnostics *diagnostics)
{
    struct agent agent = { 0 };
    struct ini_sections sections = { 0 };
    struct loader loader = { .arena = arena, .diagnostics = diagnostics };
    ini_read(path, text, arena, &sections, diagnostics);
    for (size_t i = 0; i < sections.count; i++) {
        const struct ini_section *section = &sections.items[i];
        struct agent_file *file;
        loader.at = section->location;
        if (ini_is_kind(section, "agent")) {
            loader_read_keys(&loader, agent_keys, NULL, section, &agent);
        } else if (!ini_is_kind(section, "file")) {
            LOADER_ERROR(&loader, "an agent's file has only [agent] and [file PATH]");
        } else if (check_home_path(&loader, section->name) && (file = arena_alloc(arena, sizeof *file))) {
            file->path = arena_string(arena, section->name);
            loader_read_keys(&loader, file_keys, NULL, section, file);
            ARENA_PUSH(arena, &agent.files, (const struct agent_file *)file);
        }
    }
    return agent;
}
