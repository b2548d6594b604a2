/* What a jail sees. Access is first given, widest first, and then taken away. */
#include "jail/tree.h"

#include "keygate/jail/jail.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

/* Not the whole of /, which has every service's sockets and data, and other people's homes. */
static const char *const system_folders[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/var/lib/dpkg",
    "/var/cache/fontconfig",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
};

static const char *const private_folders[] = { "/tmp", "/var/tmp", "/run" };

/* Root could read these. */
static const char *const system_secrets[] = { "/etc/*shadow*", "/etc/ssh/*_key", "/etc/ssl/private",
                                              "/etc/keygate" };

static void plan_system(struct layout *layout)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        struct file_path real;
        if (!path_resolve(system_folders[i], &real))
            continue;
        if (!layout_shows(layout, real.text))
            layout_add(layout, real.text, ACCESS_READ, NULL);
        layout_add_links(layout, system_folders[i]);
    }
    for (size_t i = 0; i < COUNT_OF(private_folders); i++)
        layout_add(layout, private_folders[i], ACCESS_PRIVATE, NULL);
}

static bool grant(struct jail *jail, struct strings paths, enum access access, bool must_exist,
                  struct error *error)
{
    struct layout *layout = &jail->layout;
    for (size_t i = 0; i < paths.count; i++) {
        struct file_path path = layout_locate(layout, layout->work.text, paths.items[i]), real;
        if (!path_resolve(path.text, &real)) {
            if (must_exist)
                return FAIL_ERRNO(error, "cannot add %s to the jail", path.text);
            continue;
        }
        bool is_doubtful = layout_takes_doubtful_link(layout, path.text);
        if (is_doubtful && access == ACCESS_WRITE && layout_lets_write(layout, real.text))
            continue; /* a mount of its own would win over the guards */
        if (is_doubtful && (access == ACCESS_WRITE || !layout_shows(layout, real.text)))
            return FAIL(
                error,
                "%s leads to %s through a link that a jail could have made; if that is meant, name it directly",
                path.text, real.text);
        if (path_is_within(real.text, "/proc") || path_is_within(real.text, "/dev"))
            return FAIL(error, "%s cannot be added: the jail has a /proc and a /dev of its own", real.text);
        layout_add(layout, real.text, access, NULL);
        layout_add_links(layout, path.text);
    }
    return true;
}

static bool grant_by_flags(struct jail *jail, const struct jail_order *order, struct error *error)
{
    return grant(jail, order->writable, ACCESS_WRITE, true, error) &&
           grant(jail, order->readable, ACCESS_READ, true, error);
}

static bool names_folder(const struct layout *layout, struct strings paths, const char *folder)
{
    for (size_t i = 0; i < paths.count; i++) {
        struct file_path real;
        if (path_resolve(layout_locate(layout, layout->work.text, paths.items[i]).text, &real) &&
            strcmp(real.text, folder) == 0)
            return true;
    }
    return false;
}

bool jail_plan_folders(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct layout *layout = &jail->layout;
    const char *work = layout->work.text;
    if (!path_resolve(".", &layout->work))
        return FAIL_ERRNO(error, "cannot find the working folder");
    plan_system(layout);
    if (!plan_private_home(jail, order, error))
        return false;
    jail->system_count = layout->mounts.count;
    if (path_is_within(layout->home.text, work) && !names_folder(layout, order->writable, work) &&
        !names_folder(layout, order->readable, work))
        return FAIL(
            error,
            "started from %s, the jail would hold %s; change to a project's folder, or say so with `--rw .`",
            work, strcmp(work, "/") == 0 ? "the whole machine" : "your whole home folder");
    return grant(jail, (struct strings){ &work, 1 }, ACCESS_WRITE, true, error) &&
           grant_by_flags(jail, order, error);
}

/* A folder of the user's own may lie in keygate's, but no file there may be given away. */
static bool hide(struct jail *jail, const char *path, bool may_hold_folders, struct error *error)
{
    struct layout *layout = &jail->layout;
    struct file_path real;
    if (layout_can_redirect(layout, path))
        return FAIL(error, "%s is reached through a link that the jail could replace; name the file directly",
                    path);
    if (!path_resolve(path, &real))
        return true;
    for (size_t i = 0; i < jail->given_count; i++) {
        const char *given = layout->mounts.items[i].path;
        if (path_is_within(given, real.text) && layout_shows(layout, given) &&
            !(may_hold_folders && strcmp(given, real.text) != 0 && file_is_folder(given)))
            return FAIL(error, "%s cannot be in the jail, since %s is keygate's own", given, real.text);
    }
    if (layout_restrict(layout, real.text, ACCESS_HIDDEN))
        plan_cover(jail, real.text, NULL);
    return true;
}

static bool hide_matches(struct layout *layout, const char *pattern, struct error *error)
{
    glob_t found = { 0 };
    int outcome = glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; outcome == 0 && i < found.gl_pathc; i++) {
        struct file_path real;
        if (path_resolve(found.gl_pathv[i], &real) && access(real.text, R_OK) == 0)
            layout_restrict(layout, real.text, ACCESS_HIDDEN);
    }
    globfree(&found);
    return outcome == 0 || outcome == GLOB_NOMATCH ||
           FAIL(error, "cannot search for %s, to hide it", pattern);
}

static bool hide_include_folder(struct jail *jail, const char *folder, struct error *error)
{
    struct file_path real;
    if (!path_resolve(folder, &real))
        return !layout_lets_write(&jail->layout, folder) ||
               FAIL(error,
                    "the policy includes files from %s, which the jail could create; make that folder first",
                    folder);
    if (!layout_lets_write(&jail->layout, real.text) && !layout_can_redirect(&jail->layout, folder))
        return true;
    return hide(jail, folder, false, error) ||
           FAIL(
               error,
               "the policy includes files by a pattern in %s, where the jail could add its own; keep them in a "
               "folder of their own, or name each",
               real.text);
}

/* A mount hides one file, and not the next that takes its name. */
static bool check_source_file(const struct layout *layout, const char *path, struct error *error)
{
    struct file_path folder, real;
    bool exists = path_resolve(path, &real);
    if (exists && access(real.text, R_OK) != 0)
        return true;
    bool is_shown =
        (path_resolve(file_path_folder(path).text, &folder) && layout_shows(layout, folder.text)) ||
        (exists && layout_shows(layout, file_path_folder(real.text).text));
    return !is_shown ||
           FAIL(
               error,
               "%s holds a key or a token, and the jail would see its folder, and so its next version; keep it elsewhere",
               path);
}

/* If the jail would see the folder, it is made now, so that a login during the run is hidden too. */
static bool hide_logins(struct jail *jail, struct error *error)
{
    struct file_path folder;
    struct error ignored; /* then there can be no login either */
    if (!home_logins_folder(&folder, &ignored))
        return true;
    if (layout_shows(&jail->layout, folder.text))
        IGNORE_RESULT(folder_make(folder.text, 0700, &ignored));
    return hide(jail, folder.text, false, error);
}

static bool hide_keygate(struct jail *jail, const struct jail_order *order, struct error *error)
{
    const struct home *home = order->home;
    jail->given_count = jail->layout.mounts.count;
    bool ok = hide(jail, home->folder.text, true, error) &&
              hide(jail, home_file(home, HOME_HOMES).text, false, error) &&
              hide(jail, home_file(home, HOME_RUNS).text, false, error) &&
              hide(jail, home_file(home, HOME_PUBLIC).text, false, error) &&
              (!home->settings.text[0] || hide(jail, home->settings.text, true, error)) &&
              hide(jail, home->policy.text, false, error) && hide_logins(jail, error);
    for (size_t i = 0; ok && i < order->include_folders.count; i++)
        ok = hide_include_folder(jail, order->include_folders.items[i], error);
    for (size_t i = 0; ok && i < order->hidden.count; i++)
        ok = hide(jail, order->hidden.items[i], false, error);
    for (size_t i = 0; ok && i < order->source_files.count; i++)
        ok = check_source_file(&jail->layout, order->source_files.items[i], error);

    struct buffer rotations = { 0 };
    file_path_quote_glob(order->audit, &rotations);
    buffer_add_text(&rotations, "[.-]*");
    if (ok && order->audit[0] == '/')
        ok = hide(jail, order->audit, false, error) &&
             hide_matches(&jail->layout, buffer_string(&rotations), error);
    buffer_free(&rotations);
    return ok;
}

static bool hide_by_flags(struct jail *jail, struct strings paths, struct error *error)
{
    struct layout *layout = &jail->layout;
    for (size_t i = 0; i < paths.count; i++) {
        struct file_path path = layout_locate(layout, layout->work.text, paths.items[i]), real;
        if (!path_resolve(path.text, &real))
            return FAIL_ERRNO(error, "cannot hide %s", path.text);
        if (path_is_within(layout->work.text, real.text))
            return FAIL(error, "%s cannot be hidden, since the command starts there", real.text);
        if (layout_restrict(layout, real.text, ACCESS_HIDDEN))
            plan_cover(jail, real.text, NULL);
    }
    return true;
}

bool plan_file(struct jail *jail, const char *path, struct slice content, struct error *error)
{
    struct file_path source = run_folder_new_path(&jail->folder);
    layout_add(&jail->layout, path, ACCESS_READ, source.text);
    return tree_write(source.text, content, 0444, error);
}

/* A mount within another of its kind is searched with that one. */
static void survey(struct jail *jail, size_t first, size_t end)
{
    const struct layout *layout = &jail->layout;
    for (size_t i = 0; i < end; i++) {
        const char *path = layout->mounts.items[i].path;
        bool is_writable = layout_lets_write(layout, path);
        if (is_writable ? strcmp(path, "/") == 0 || !layout_lets_write(layout, file_path_folder(path).text)
                        : i >= first && layout_shows(layout, path))
            plan_survey(jail, path);
    }
}

/* The search for what the jail has planted stays out of folders that it cannot write. */
static void note_closed_folders(struct jail *jail)
{
    const struct layout *layout = &jail->layout;
    for (size_t i = 0; i < layout->mounts.count; i++) {
        const char *path = layout->mounts.items[i].path;
        if (!layout_lets_write(layout, path) && run_folder_lets_write(&jail->folder, path))
            run_folder_know(&jail->folder, path);
    }
}

bool jail_plan(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct layout *layout = &jail->layout;
    struct file_path git;
    if (!grant(jail, order->also_writable, ACCESS_WRITE, false, error) ||
        !grant(jail, order->also_readable, ACCESS_READ, false, error) ||
        !grant_by_flags(jail, order, error) ||
        !ending_begin_next(home_file(order->home, HOME_RUNS).text, &jail->folder, &jail->report, error))
        return false;
    if (jail_find_program(jail, "git", &git))
        run_folder_add(&jail->folder, FACT_GIT, git.text, "");
    plan_worktree(jail);
    size_t count = layout->mounts.count;
    plan_toolchains(jail);
    if (!hide_keygate(jail, order, error) || !hide_by_flags(jail, order->to_hide, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(system_secrets); i++) {
        if (!hide_matches(layout, system_secrets[i], error))
            return false;
    }
    survey(jail, jail->system_count, count);
    plan_sockets(jail);
    if (!plan_key_files(jail, order, error) || !plan_git_settings(jail, order, error) ||
        !plan_git(jail, order, error) || !plan_trust(jail, order, error) ||
        !plan_surroundings(jail, order->variables, error))
        return false;
    note_closed_folders(jail);
    return ((!layout->arena.failed && !order->variables->arena.failed) || FAIL(error, "out of memory")) &&
           plan_clear_mount_points(jail, error);
}

bool jail_find_program(const struct jail *jail, const char *name, struct file_path *found)
{
    return jail_find_on_path(jail, name, true, found);
}

bool jail_find_on_path(const struct jail *jail, const char *name, bool is_for_outside,
                       struct file_path *found)
{
    struct file_path real;
    const char *path = getenv("PATH");
    for (struct slice rest = slice_of(path ? path : "/usr/local/bin:/usr/bin:/bin"); rest.len > 0;) {
        struct file_path folder;
        if (!slice_to_string(slice_next(&rest, ':'), folder.text, sizeof folder.text) ||
            folder.text[0] != '/')
            continue;
        *found =
            file_path_join(folder.text, name); /* a program such as rustup goes by the name of its link */
        if (path_resolve(found->text, &real) && access(real.text, X_OK) == 0 &&
            (is_for_outside ? !layout_takes_doubtful_link(&jail->layout, found->text) &&
                                  !layout_may_be_project(&jail->layout, file_path_folder(real.text).text)
                            : layout_shows(&jail->layout, real.text)))
            return true;
    }
    return false;
}

void jail_free(struct jail *jail)
{
    if (jail->home_lock > 0)
        close(jail->home_lock);
    run_folder_remove(&jail->folder);
    watch_dismiss(&jail->watch);
    report_free(&jail->report);
    buffer_free(&jail->home_files);
    arena_free(&jail->layout.arena);
}
