#include "profile.h"

#include "keygate/base/glob.h"
#include "keygate/jail/jail.h"

/* The working folder has no links in its path, so those in the pattern's fixed start are followed. */
static struct file_path resolve_pattern(const struct layout *layout, const char *written)
{
    struct file_path pattern = layout_locate(layout, "/", written), start = pattern, real;
    char *wildcard = strchr(start.text, '*');
    if (wildcard) {
        *wildcard = '\0';
        *strrchr(start.text, '/') = '\0';
    }
    if (!path_resolve(start.text, &real) || layout_may_be_misled(layout, start.text))
        return pattern;
    return wildcard ? file_path_join(real.text, pattern.text + strlen(start.text) + 1) : real;
}

static bool names_folder(const struct layout *layout, const json_t *patterns, const char *folder)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        struct file_path resolved = resolve_pattern(layout, json_string_value(json_array_get(patterns, i)));
        struct slice pattern = slice_of(resolved.text);
        /* Whatever is below a folder goes with it anyway, and so a deeper folder of another profile can win.
         */
        if (slice_ends_with(pattern, SLICE("/**")))
            pattern.len -= strlen("**");
        pattern.len -= pattern.len > 1 && slice_ends_with(pattern, SLICE("/"));
        if (glob_match_path(pattern, slice_of(folder), false))
            return true;
    }
    return false;
}

bool run_profile_choose(json_t *folders, const char **profile, struct error *error)
{
    struct layout layout = { 0 };
    struct file_path folder;
    *profile = NULL;
    if (json_object_size(folders) == 0)
        return true;
    if (!path_resolve(".", &folder))
        return FAIL_ERRNO(error, "cannot find the working folder");
    jail_find_folders(&layout);
    for (;; folder = file_path_folder(folder.text)) {
        const char *name;
        json_t *patterns;
        json_object_foreach(folders, name, patterns) {
            if (!names_folder(&layout, patterns, folder.text))
                continue;
            if (*profile)
                return FAIL(error,
                            "the profiles '%s' and '%s' both have the folder %s; choose one with --profile",
                            *profile, name, folder.text);
            *profile = name;
        }
        if (*profile || strcmp(folder.text, "/") == 0)
            return true;
    }
}
