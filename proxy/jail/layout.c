#include "keygate/jail/layout.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_path layout_locate(const struct layout *layout, const char *folder, const char *path)
{
    bool from_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    return from_home ? file_path_join(layout->home.text, path[1] ? path + 2 : ".")
                     : file_path_join(folder, path);
}

void layout_add(struct layout *layout, const char *path, enum access access, const char *source)
{
    struct arena *arena = &layout->arena;
    struct mount mount = { arena_string(arena, slice_of(path)),
                           source ? arena_string(arena, slice_of(source)) : NULL, access };
    for (size_t i = 0; i < layout->mounts.count; i++) {
        if (strcmp(layout->mounts.items[i].path, path) == 0) {
            layout->mounts.items[i] = mount;
            return;
        }
    }
    ARENA_PUSH(arena, &layout->mounts, mount);
}

const struct mount *layout_find(const struct layout *layout, const char *path)
{
    const struct mount *deepest = NULL;
    for (size_t i = 0; i < layout->mounts.count; i++) {
        const struct mount *mount = &layout->mounts.items[i];
        if (path_is_within(path, mount->path) && (!deepest || strlen(mount->path) > strlen(deepest->path)))
            deepest = mount;
    }
    return deepest;
}

bool layout_shows(const struct layout *layout, const char *path)
{
    const struct mount *mount = layout_find(layout, path);
    return mount && !mount->source && (mount->access == ACCESS_READ || mount->access == ACCESS_WRITE);
}

bool layout_lets_write(const struct layout *layout, const char *path)
{
    const struct mount *mount = layout_find(layout, path);
    return mount && !mount->source && mount->access == ACCESS_WRITE;
}

/* Start with { .path = ... }. */
struct link_cursor {
    struct file_path path;
    struct file_path link,
        target; /* the last one found: where it is, with no other link; and what it holds */
    unsigned hops;
};

/* Gives each link that the kernel would follow, in its order. */
static bool next_link(struct link_cursor *cursor)
{
    enum { HOPS_MAX = 40 };
    const char *path = cursor->path.text;
    for (size_t len = 1, end = strlen(path); len <= end && cursor->hops < HOPS_MAX; len++) {
        struct file_path step, folder;
        if ((len < end && path[len] != '/') ||
            !slice_to_string((struct slice){ path, len }, step.text, sizeof step.text))
            continue;
        ssize_t target_len = readlink(step.text, cursor->target.text, sizeof cursor->target.text - 1);
        if (target_len < 0 || !path_resolve(file_path_folder(step.text).text, &folder))
            continue;
        cursor->target.text[target_len] = '\0';
        cursor->link = file_path_join(folder.text, path_name(step.text));
        step = file_path_join(folder.text, cursor->target.text);
        cursor->path = len < end ? file_path_join(step.text, path + len + strspn(path + len, "/")) : step;
        cursor->hops++;
        return true;
    }
    return false;
}

bool layout_can_redirect(const struct layout *layout, const char *path)
{
    for (struct link_cursor cursor = { .path = file_path_join("", path) }; next_link(&cursor);) {
        if (layout_lets_write(layout, file_path_folder(cursor.link.text).text))
            return true;
    }
    return false;
}

/* People do not start an agent in the system's folders, or in the home folder, its bin and its hidden ones.
 */
bool layout_may_be_project(const struct layout *layout, const char *folder)
{
    const char *below_home =
        path_is_within(folder, layout->home.text) ? folder + strlen(layout->home.text) : NULL;
    struct stat status;
    if ((path_is_within(folder, layout->work.text) && strcmp(layout->work.text, "/") != 0) ||
        layout_lets_write(layout, folder))
        return true;
    if (below_home)
        return below_home[0] != '\0' && below_home[1] != '.' && strcmp(below_home, "/bin") != 0;
    return !path_is_within(layout->home.text, folder) && !path_is_within(folder, "/usr") &&
           !path_is_within(folder, "/etc") && !path_is_within(folder, "/nix") && stat(folder, &status) == 0 &&
           status.st_uid == getuid();
}

bool layout_takes_doubtful_link(const struct layout *layout, const char *path)
{
    for (struct link_cursor cursor = { .path = file_path_join("", path) }; next_link(&cursor);) {
        if (layout_may_be_project(layout, file_path_folder(cursor.link.text).text))
            return true;
    }
    return false;
}

bool layout_may_be_misled(const struct layout *layout, const char *path)
{
    for (struct link_cursor cursor = { .path = file_path_join("", path) }; next_link(&cursor);) {
        struct file_path folder = file_path_folder(cursor.link.text), target;
        if (layout_may_be_project(layout, folder.text) &&
            !(path_resolve(cursor.link.text, &target) && path_is_within(target.text, folder.text)))
            return true;
    }
    return false;
}

void layout_add_links(struct layout *layout, const char *path)
{
    for (struct link_cursor cursor = { .path = file_path_join("", path) }; next_link(&cursor);) {
        if (!layout_shows(layout, cursor.link.text) && !path_is_within(cursor.link.text, "/proc") &&
            !path_is_within(cursor.link.text, "/dev"))
            layout_add(layout, cursor.link.text, ACCESS_LINK, cursor.target.text);
    }
}

/* A mount point can be neither renamed nor removed. */
void layout_fix_folders_above(struct layout *layout, const char *path)
{
    for (struct file_path folder = file_path_folder(path); strlen(folder.text) > 1;
         folder = file_path_folder(folder.text)) {
        if (layout_lets_write(layout, folder.text) && file_exists(folder.text))
            layout_add(layout, folder.text, ACCESS_WRITE, NULL);
    }
}

bool layout_restrict(struct layout *layout, const char *path, enum access access)
{
    if (!(access == ACCESS_HIDDEN ? layout_shows : layout_lets_write)(layout, path))
        return false;
    layout_fix_folders_above(layout, path);
    layout_add(layout, path, access, NULL);
    return true;
}
