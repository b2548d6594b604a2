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
    { "keys", KEY_LIST, read_texts, AT(keys), NULL, "The variables from which the agent can take its key." },
    { "login_advice", KEY_SINGLE, read_text, AT(login_advice), NULL,
      "What `run` suggests if none of those variables is set." },
    { "set", KEY_LIST, read_setting, AT(set), NULL,
      "Variables to add, as `NAME=VALUE`, unless `--env` or the profile has them." },
    { "unset", KEY_LIST, read_texts, AT(unset), NULL, "Variables to remove." },
    { "arguments", KEY_LIST, read_texts, AT(arguments), NULL, "Words to put before the user's arguments." },
    { "copy", KEY_LIST, read_home_path, AT(copied), NULL,
      "The user's files and folders to copy into the jail's home." },
    { "login", KEY_LIST, read_home_path, AT(logins), NULL,
      "Files in which the agent saves placeholders. One that holds a dead placeholder is removed." },
    { "background", KEY_LIST, read_texts, AT(background), NULL,
      "Patterns for the `METHOD URL` of calls that the agent works without. If no rule allows one, it is "
      "refused quietly." },
    { "netrc", KEY_SINGLE, read_flag, AT(needs_netrc), "`no`",
      "`yes` also puts git's placeholders in `.netrc`, for an agent that turns credential helpers off." },
    { 0 },
};

const struct section_kind agent_section = {
    .name = "agent",
    .heading = "[agent]",
    .description =
        "Belongs in `agents/NAME.ini` beside the policy, and tells `keygate run` how to prepare the "
        "command `NAME`. Such a file replaces a built-in one of that name.\n\n"
        "Paths start at the home folder. In `set`, `text` and `default`, `$NAME` is a variable of the "
        "jail, and `$NAME:20` is its last 20 characters. A value whose variable is not set is skipped.",
    .keys = agent_keys,
};

#define IN_FILE(member) offsetof(struct agent_file, member)

static const struct key file_keys[] = {
    { "when", KEY_SINGLE, read_text, IN_FILE(when), NULL,
      "A variable without which the section is skipped." },
    { "text", KEY_SINGLE, read_text, IN_FILE(text), NULL, "What to write if the file is missing." },
    { "default", KEY_LINES, read_object, IN_FILE(defaults), NULL,
      "A JSON object whose members are added to the file where they are missing." },
    { "take", KEY_LIST, read_texts, IN_FILE(taken), NULL,
      "Members to take from the user's own JSON file, where that is not copied whole." },
    { "drop", KEY_LIST, read_texts, IN_FILE(dropped), NULL,
      "Members to leave out of the copy. `A/B` is the member `B` of `A`." },
    { 0 },
};

const struct section_kind agent_file_section = {
    .name = "file",
    .heading = "[file PATH]",
    .description = "Belongs in an agent's file, and describes one file in the jail's home.",
    .keys = file_keys,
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
