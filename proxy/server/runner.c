#include "runner.h"

#include "keygate/os/runner.h"

#include <stdlib.h>

static bool is_within(const char *path, struct strings writable)
{
    struct file_path real, folder;
    if (!realpath(path, real.text))
        return false;
    for (size_t i = 0; i < writable.count; i++) {
        struct slice rest = slice_of(real.text);
        if (realpath(writable.items[i], folder.text) && slice_skip(&rest, slice_of(folder.text)) &&
            (rest.len == 0 || rest.ptr[0] == '/' || strcmp(folder.text, "/") == 0))
            return true;
    }
    return false;
}

/* The server could write the file, or put another in the place of a link or folder on the way to it. */
static bool is_replaceable(struct file_path path, struct strings writable)
{
    if (is_within(path.text, writable))
        return true;
    for (char *slash; (slash = strrchr(path.text, '/'));) {
        bool is_a_name = slash[1] && strcmp(slash, "/.") != 0 && strcmp(slash, "/..") != 0;
        *slash = '\0';
        if (is_a_name && is_within(path.text[0] ? path.text : "/", writable))
            return true;
    }
    return false;
}

/* A file among the arguments may be a script, or settings that name a program. */
static bool check_files(const struct credential *credential, struct strings writable, struct error *error)
{
    const struct sourcing *sourcing = &credential->sourcing;
    for (size_t i = 0; i < sourcing->words.count; i++) {
        const char *word = sourcing->words.items[i], *equals = strchr(word, '=');
        struct file_path path =
            file_path_join(sourcing->folder, word[0] == '-' && equals ? equals + 1 : word);
        bool is_file = i == 0 ? strchr(word, '/') != NULL : file_is_regular(path.text);
        if (is_file && is_replaceable(path, writable))
            return FAIL(error,
                        "the command of credential '%s' uses %s, which the server could replace. Move it out "
                        "of the state folder and the audit log's folder",
                        credential->name, path.text);
    }
    return true;
}

bool server_check_commands(const struct policy *policy, struct strings writable, struct error *error)
{
    for (size_t i = 0; i < policy->credentials.count; i++) {
        const struct credential *credential = policy->credentials.items[i];
        if (credential->sourcing.from == FROM_COMMAND && !check_files(credential, writable, error))
            return false;
    }
    return true;
}

bool server_start_runner(struct control *control, struct error *error)
{
    struct credentials credentials = control->state.policy->credentials;
    struct arena arena = { 0 };
    struct {
        struct runner_command *items;
        size_t count;
    } commands = { 0 };
    for (size_t i = 0; i < credentials.count; i++) {
        const struct sourcing *sourcing = &credentials.items[i]->sourcing;
        struct runner_command command = { sourcing->words, sourcing->folder };
        if (sourcing->from == FROM_COMMAND)
            ARENA_PUSH(&arena, &commands, command);
    }
    if (arena.failed)
        error_format(error, "out of memory");
    else
        control->runner = runner_start(commands.items, commands.count, error);
    arena_free(&arena);
    return control->runner != NULL;
}
