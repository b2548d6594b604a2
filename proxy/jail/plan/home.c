/* The jail's home folder. It has the same path as the user's, so that toolchains found there keep theirs. */
#include "keygate/jail/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool find_home(const char *path, struct file_path *home)
{
    return path && path[0] == '/' && path_resolve(path, home) && strcmp(home->text, "/") != 0;
}

static bool has_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    size_t count = 0;
    while (listing && count <= 2 && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count != 2; /* . and .. */
}

/* The lock is outside the home, where the jail cannot reach it. */
static bool keep_home(struct jail *jail, const struct jail_order *order, struct error *error)
{
    snprintf(jail->home_name, NAME_SIZE, "%s", order->name);
    struct file_path homes = home_file(order->home, HOME_HOMES);
    if (order->homes)
        homes = file_path_join(homes.text, order->homes);
    for (unsigned number = 2;; number++) {
        struct file_path folder = file_path_join(homes.text, jail->home_name);
        struct file_path kept = file_path_join(folder.text, "home");
        if (!folder_make(folder.text, 0700, error) || !folder_make(kept.text, 0700, error))
            return false;
        jail->home_lock = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (jail->home_lock >= 0 && flock(jail->home_lock, LOCK_EX | LOCK_NB) == 0) {
            jail->has_history = has_entries(kept.text);
            layout_add(&jail->layout, jail->layout.home.text, ACCESS_WRITE, kept.text);
            return true;
        }
        if (errno != EWOULDBLOCK)
            return FAIL_ERRNO(error, "cannot lock %s", folder.text);
        if (!order->may_number)
            return FAIL(error, "sandbox '%s' is running already; choose another --name", order->name);
        close(jail->home_lock);
        snprintf(jail->home_name, NAME_SIZE, "%s-%u", order->name, number);
    }
}

static bool find_registered_home(struct file_path *home)
{
    const struct passwd *user = getpwuid(getuid());
    return user && find_home(user->pw_dir, home);
}

static struct file_path users_home(void)
{
    struct file_path home;
    return find_home(getenv("HOME"), &home) || find_registered_home(&home)
               ? home
               : file_path_join("", "/home/agent");
}

void jail_find_folders(struct layout *layout)
{
    layout->home = users_home();
    if (!path_resolve(".", &layout->work) || path_is_within(layout->home.text, layout->work.text))
        layout->work = file_path_join("", "/");
}

bool plan_private_home(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct layout *layout = &jail->layout;
    struct file_path registered;
    bool is_registered = find_registered_home(&registered);
    layout->home = users_home();
    /* An account such as `bin` has a system folder for its home. */
    if (is_registered && layout_shows(layout, registered.text) && !path_is_within(registered.text, "/usr"))
        layout_add(layout, registered.text, ACCESS_PRIVATE, NULL);
    layout_add(layout, layout->home.text, ACCESS_PRIVATE, NULL);
    if (find_home(getenv("HOME"), &registered))
        layout_add_links(layout, getenv("HOME"));
    return !order->name || keep_home(jail, order, error);
}

/* bubblewrap makes mount points with the host in view, so a link left there by an earlier run could lead it
 * astray. */
bool plan_clear_mount_points(const struct jail *jail, struct error *error)
{
    const struct layout *layout = &jail->layout;
    const struct mount *home = layout_find(layout, layout->home.text);
    for (size_t i = 0; home && home->source && i < layout->mounts.count; i++) {
        const char *path = layout->mounts.items[i].path;
        struct slice rest =
            slice_from(slice_of(path), path_is_within(path, home->path) ? strlen(home->path) + 1 : SIZE_MAX);
        for (struct file_path point = file_path_join("", home->source), name; rest.len > 0;) {
            struct stat status;
            if (!slice_to_string(slice_next(&rest, '/'), name.text, sizeof name.text))
                return FAIL(error, "a path is too long");
            point = file_path_join(point.text, name.text);
            bool needs_room = rest.len == 0 && layout->mounts.items[i].access == ACCESS_LINK;
            if (lstat(point.text, &status) == 0 &&
                (S_ISLNK(status.st_mode) ? unlink(point.text) != 0
                                         : needs_room && !path_move_aside(point.text, "old")))
                return FAIL_ERRNO(error, "cannot remove %s, which stands where %s belongs", point.text, path);
        }
    }
    return true;
}
