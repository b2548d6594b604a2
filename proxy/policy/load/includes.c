/* What an included file may do. It may be another team's, so it gets only what the main file gives it. */
#include "loader.h"

#include "keygate/base/name.h"
#include "keygate/os/file.h"

#include <stdlib.h>

void read_include(struct loader *loader, struct slice value, void *field)
{
    (void)field;
    size_t at = slice_find(value, SLICE(" with "));
    struct include include = { .pattern = arena_string(loader->arena, slice_trim(slice_head(value, at))),
                               .location = loader->at,
                               .is_limited = at < value.len };
    for (struct slice names = slice_trim(slice_from(value, at + sizeof " with")); names.len > 0;
         names = slice_trim(names)) {
        struct slice name = slice_next_of(&names, " \t");
        if (!slice_equal(name, SLICE("none")))
            read_texts(loader, name, &include.credentials);
    }
    ARENA_PUSH(loader->arena, &policy_loader(loader)->includes, include);
}

/* NULL for the main file. */
static const struct include *include_of(struct loader *loader, const char *file)
{
    const struct policy_loader *state = policy_loader(loader);
    for (size_t i = 0; i < state->includes.count; i++) {
        if (strings_contain(state->includes.items[i].files, slice_of(file)))
            return &state->includes.items[i];
    }
    return NULL;
}

bool loader_is_included(struct loader *loader, const char *file)
{
    const struct policy *policy = loader_policy(loader);
    return strcmp(file, policy->files.items[0]) != 0 && !policy_has_preset_file(policy, file);
}

void check_included_credential(struct loader *loader, const struct credential *credential)
{
    const struct include *include = include_of(loader, loader->at.file);
    if (include && include->is_limited && !strings_contain(include->credentials, slice_of(credential->name)))
        LOADER_ERROR(
            loader,
            "this file may not use credential '%s'; the main policy would have to name it after 'with', at %s:%u",
            credential->name, include->location.file, include->location.line);
}

/* A capture reads a response before it is masked, sends what it takes to any host, and displaces another. */
void check_included_capture(struct loader *loader)
{
    const struct include *include = include_of(loader, loader->at.file);
    if (include && (include->is_limited || policy_loader(loader)->enforce.count > 0))
        LOADER_ERROR(loader,
                     "'capture' could take keys that this file is not given, or undo an enforced rule; "
                     "move the rule to the main policy");
}

void check_includes(struct loader *loader)
{
    const struct policy_loader *state = policy_loader(loader);
    for (size_t i = 0; i < state->includes.count; i++) {
        const struct include *include = &state->includes.items[i];
        loader->at = include->location;
        for (size_t j = 0; j < include->credentials.count; j++) {
            if (!policy_credential(state->policy, include->credentials.items[j]))
                LOADER_ERROR(
                    loader,
                    "'%s' is no credential, nor a service that has one; separate the names after 'with' by spaces",
                    include->credentials.items[j]);
        }
    }
}

/* Both are real paths. */
static bool is_at_or_below(const char *path, const char *folder)
{
    struct slice rest = slice_of(path);
    return strcmp(folder, "/") == 0 ||
           (slice_skip(&rest, slice_of(folder)) && (rest.len == 0 || rest.ptr[0] == '/'));
}

/* It cannot have keygate serve or quote the server's own files, or any other team's, or wait on a pipe. */
static bool is_within_reach(struct loader *loader, const char *path)
{
    struct file_path real, own, main_folder, folder = file_path_folder(loader->at.file);
    if (!loader_is_included(loader, loader->at.file) || !file_exists(path))
        return true;
    return file_is_regular(path) && realpath(path, real.text) && realpath(folder.text, own.text) &&
           realpath(policy_loader(loader)->folder, main_folder.text) &&
           !is_at_or_below(main_folder.text, own.text) && is_at_or_below(real.text, own.text);
}

const char *loader_read_named_file(struct loader *loader, struct slice value, struct buffer *content)
{
    const char *path;
    struct error error;
    read_path(loader, slice_trim(value), &path);
    if (!is_within_reach(loader, path))
        LOADER_ERROR(loader,
                     "an included file may name only files in a folder of its own, and %s is not in one",
                     path);
    else if (!file_read(path, content, &error))
        LOADER_ERROR(loader, "%s", error.text);
    else
        return path;
    return NULL;
}
