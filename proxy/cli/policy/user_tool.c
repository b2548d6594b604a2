#include "user_tool.h"

#include "keygate/jail/process.h"

#include <stdlib.h>

static bool may_be_written(const struct layout *layout, const char *path)
{
    struct file_path real;
    if (layout_takes_doubtful_link(layout, path))
        return true;
    if (!path_resolve(path, &real))
        return false;
    return layout_lets_write(layout, real.text) ||
           layout_may_be_project(layout,
                                 file_is_folder(real.text) ? real.text : file_path_folder(real.text).text);
}

static void add_writable_paths(struct layout *layout, const struct profile *profile)
{
    for (size_t i = 0; i < profile->writable.count; i++) {
        struct file_path real;
        if (path_resolve(layout_locate(layout, "/", profile->writable.items[i]).text, &real))
            layout_add(layout, real.text, ACCESS_WRITE, NULL);
    }
}

void user_tool_begin(struct user_tool *tool, const struct policy *policy)
{
    *tool = (struct user_tool){ 0 };
    struct layout *layout = &tool->jail.layout;
    jail_find_folders(layout);
    for (size_t i = 0; i < policy->profiles.count; i++)
        add_writable_paths(layout, policy->profiles.items[i]);

    struct buffer path = { 0 };
    for (struct slice rest = slice_of(getenv("PATH")); rest.len > 0;) {
        struct file_path folder;
        if (slice_to_string(slice_next(&rest, ':'), folder.text, sizeof folder.text) &&
            folder.text[0] == '/' && !may_be_written(layout, folder.text))
            buffer_printf(&path, "%s:", folder.text);
    }
    buffer_add_text(&path, "/usr/bin:/bin");
    variables_set(&tool->variables, SLICE("PATH"), buffer_slice(&path));
    variables_set(&tool->variables, SLICE("HOME"), slice_of(layout->home.text));
    variables_set(&tool->variables, SLICE("COLUMNS"), SLICE("2000")); /* or a long URL is folded */
    buffer_free(&path);
}

void user_tool_free(struct user_tool *tool)
{
    jail_free(&tool->jail);
    arena_free(&tool->variables.arena);
}

bool user_tool_check_path(const struct user_tool *tool, const char *path, struct error *error)
{
    struct file_path located = layout_locate(&tool->jail.layout, "/", path);
    return !may_be_written(&tool->jail.layout, located.text) ||
           FAIL(error, "%s is in a folder that a jail can write, so it is not read", located.text);
}

void user_tool_pass(struct user_tool *tool, const char *name)
{
    const char *value = getenv(name);
    if (value)
        variables_set(&tool->variables, slice_of(name), slice_of(value));
}

bool user_tool_find(const struct user_tool *tool, const char *name, struct file_path *program)
{
    return jail_find_program(&tool->jail, name, program);
}

bool user_tool_ask(struct user_tool *tool, const char *program, struct strings arguments, bool wants_errors,
                   struct buffer *out)
{
    struct arena *arena = &tool->variables.arena;
    struct strings words = { 0 }, environment = { 0 };
    ARENA_PUSH(arena, &words, program);
    for (size_t i = 0; i < arguments.count; i++)
        ARENA_PUSH(arena, &words, arguments.items[i]);
    ARENA_PUSH(arena, &words, (const char *)NULL);
    for (size_t i = 0; i < tool->variables.set.count; i++)
        ARENA_PUSH(arena, &environment, tool->variables.set.items[i]);
    ARENA_PUSH(arena, &environment, (const char *)NULL);
    return !arena->failed && process_ask(words.items, environment.items, wants_errors, out);
}
