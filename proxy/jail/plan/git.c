/* The jail's repositories. It works on copies of their git folders; what git obeys elsewhere in a checkout is
 * watched. */
#include "jail/git/git.h"
#include "jail/git/hooks.h"
#include "jail/git/snapshot.h"

#include "keygate/jail/jail.h"

#include <sys/stat.h>

static bool points_back_as_submodule(const struct jail *jail, const char *folder, const char *top)
{
    const struct fact *program = run_folder_find(&jail->folder, FACT_GIT, NULL);
    struct buffer settings = { 0 };
    struct file_path named;
    struct error ignored;
    bool points_back = false;
    if (!program || !git_list_settings(&(struct git){ .program = program->path, .error = &ignored },
                                       file_path_join(folder, "config").text, &settings))
        buffer_truncate(&settings, 0);
    struct slice rest = buffer_slice(&settings);
    for (struct setting each; git_take_setting(&rest, &each);)
        points_back |= slice_equal(each.key, SLICE("core.worktree")) &&
                       path_resolve(file_path_join(folder, each.value.ptr).text, &named) &&
                       strcmp(named.text, top) == 0;
    buffer_free(&settings);
    return points_back;
}

/* An earlier run may have written the pointer, so it counts only if the other end points back. */
static bool points_back(const struct jail *jail, const char *folder, const char *top)
{
    struct file_path back;
    if (!git_follow(file_path_join(folder, "gitdir").text, SLICE(""), &back))
        return points_back_as_submodule(jail, folder, top);
    return strcmp(back.text, file_path_join(top, ".git").text) == 0 &&
           strcmp(file_path_folder(folder).text,
                  file_path_join(git_common_folder(folder).text, "worktrees").text) == 0;
}

static void note_repository_above(struct jail *jail, const char *work)
{
    for (struct file_path folder = file_path_folder(work);
         !path_is_within(jail->layout.home.text, folder.text); folder = file_path_folder(folder.text)) {
        if (!file_exists(file_path_join(folder.text, ".git").text))
            continue;
        if (!layout_shows(&jail->layout, folder.text))
            report_warning(
                &jail->report,
                "the repository starts at %s, outside the jail; to use git, start there or add it with --rw",
                folder.text);
        return;
    }
}

void plan_worktree(struct jail *jail)
{
    struct layout *layout = &jail->layout;
    const char *work = layout->work.text;
    struct file_path own;
    if (!path_type(file_path_join(work, ".git").text))
        note_repository_above(jail, work);
    if (!git_locate(work, &own))
        return;
    struct file_path shared = git_common_folder(own.text);
    if (layout_shows(layout, shared.text))
        return;
    if (points_back(jail, own.text, work))
        layout_add(layout, shared.text, layout_lets_write(layout, work) ? ACCESS_WRITE : ACCESS_READ, NULL);
    else
        report_warning(&jail->report,
                       "this checkout's git folder is outside the jail; if it is yours, add --rw %s",
                       shared.text);
}

static bool has_link_into_jail(const struct layout *layout, const char *hooks)
{
    DIR *folder = path_list(hooks);
    bool has = false;
    for (const struct dirent *entry; folder && !has && (entry = readdir(folder));) {
        struct file_path path = file_path_join(hooks, entry->d_name), real;
        has = path_type(path.text) == S_IFLNK &&
              (!path_resolve(path.text, &real) || layout_lets_write(layout, real.text) ||
               layout_can_redirect(layout, path.text));
    }
    if (folder)
        closedir(folder);
    return has;
}

static bool can_change_hooks(const struct layout *layout, const char *hooks)
{
    struct file_path real;
    return layout_lets_write(layout, path_resolve(hooks, &real) ? real.text : hooks) ||
           layout_can_redirect(layout, hooks) || has_link_into_jail(layout, hooks);
}

static void guard_settings_file(struct jail *jail, const char *top, const struct setting *setting)
{
    struct slice origin = setting->origin;
    if (!slice_skip(&origin, SLICE("file:")))
        return;
    struct file_path file = file_path_join(top, origin.ptr);
    if (layout_lets_write(&jail->layout, file.text))
        watch_read_only(&jail->watch, &jail->layout, file.text, &jail->report);
    if (git_key_matches(setting->key, GIT_WORDS("include.path", "includeif.**.path")))
        watch_read_only(
            &jail->watch, &jail->layout,
            layout_locate(&jail->layout, file_path_folder(file.text).text, setting->value.ptr).text,
            &jail->report);
}

static bool guard_settings(struct jail *jail, const char *program, const struct fact *checkout,
                           struct error *error)
{
    struct buffer settings = { .cap = SIZE_MAX };
    struct file_path common = git_common_folder(checkout->detail),
                     hooks = file_path_join(common.text, "hooks");
    const char *own_setting = NULL;
    if (!git_list_all_settings(program, checkout->path, &settings))
        report_warning(&jail->report,
                       "git could not read the configuration of %s, so files that it names may be writable",
                       checkout->path);
    struct slice rest = buffer_slice(&settings);
    for (struct setting each; git_take_setting(&rest, &each);) {
        guard_settings_file(jail, checkout->path, &each);
        if (slice_equal(each.key, SLICE("core.hookspath")) && each.value.len > 0) {
            hooks = layout_locate(&jail->layout, checkout->path, each.value.ptr);
            own_setting = slice_equal(each.scope, SLICE("local")) ? each.value.ptr : NULL;
        }
    }
    bool ok = !can_change_hooks(&jail->layout, hooks.text) ||
              git_hooks_save(&jail->folder, &jail->layout, hooks.text, common.text, own_setting, error);
    buffer_free(&settings);
    return ok;
}

/* The user's `git status` looks into the folder of each submodule, even one that has not been fetched. */
static void watch_empty_submodules(struct jail *jail, const char *program, const char *top)
{
    struct buffer settings = { 0 };
    struct error ignored;
    if (!git_list_settings(&(struct git){ .program = program, .error = &ignored },
                           file_path_join(top, ".gitmodules").text, &settings))
        buffer_truncate(&settings, 0);
    struct slice rest = buffer_slice(&settings);
    for (struct setting each; git_take_setting(&rest, &each);) {
        struct file_path folder;
        if (git_key_matches(each.key, GIT_WORDS("submodule.**.path")) &&
            path_resolve(file_path_join(top, each.value.ptr).text, &folder) &&
            layout_lets_write(&jail->layout, folder.text) &&
            !path_type(file_path_join(folder.text, ".git").text))
            watch_add(&jail->watch, &jail->layout, file_path_join(folder.text, ".git").text, WATCH_POINTER);
    }
    buffer_free(&settings);
}

/* git writes a submodule's .git anew at times, so the jail gets one to write. Nothing can be mounted on a
 * link. */
static bool add_checkout(struct jail *jail, const char *top, struct error *error)
{
    struct file_path pointer = file_path_join(top, ".git"), folder;
    mode_t type = path_type(pointer.text);
    if (git_locate(top, &folder))
        run_folder_add(&jail->folder, FACT_CHECKOUT, top, folder.text);
    if (type == S_IFDIR)
        return true;
    run_folder_know(&jail->folder, pointer.text);
    layout_fix_folders_above(&jail->layout, pointer.text);
    if (type != S_IFREG) {
        watch_add(&jail->watch, &jail->layout, pointer.text, WATCH_POINTER);
        return true;
    }
    struct file_path copy = run_folder_new_path(&jail->folder);
    layout_add(&jail->layout, pointer.text, ACCESS_WRITE, copy.text);
    return tree_copy_file(pointer.text, copy.text) || FAIL_ERRNO(error, "cannot copy %s", pointer.text);
}

static bool add_git_folders(struct jail *jail, const struct jail_order *order, struct error *error)
{
    size_t left = 0;
    for (size_t i = 0; i < jail->git_folders.count; i++) {
        const char *folder = jail->git_folders.items[i];
        run_folder_know(&jail->folder, folder);
        if (plan_copies_git_folder(jail, folder)) {
            if (!plan_git_copy(jail, order, folder, error))
                return false;
            continue;
        }
        if (layout_restrict(&jail->layout, folder, ACCESS_READ) && left++ == 0)
            report_warning(
                &jail->report,
                "%s is read-only, as is any git folder that is not a usual one or comes after the first 100",
                folder);
    }
    return true;
}

bool plan_git(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct run_folder *run = &jail->folder;
    bool ok = true;
    for (size_t i = 0; ok && i < jail->checkouts.count; i++)
        ok = add_checkout(jail, jail->checkouts.items[i], error);
    ok = ok && add_git_folders(jail, order, error);
    const struct fact *git = run_folder_find(run, FACT_GIT, NULL);
    const char *program = git ? git->path : NULL;
    for (size_t i = 0; ok && program && i < run->facts.count; i++) {
        struct fact fact = run->facts.items[i];
        struct error cause;
        if (fact.kind != FACT_CHECKOUT)
            continue;
        ok = guard_settings(jail, program, &fact, error);
        watch_empty_submodules(jail, program, fact.path);
        if (strcmp(fact.path, jail->layout.work.text) == 0 && !git_snapshot_take(run, &fact, &cause))
            report_warning(&jail->report, "there will be no command to undo changes to files: %s",
                           cause.text);
    }
    return ok;
}
