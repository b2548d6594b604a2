#include "hooks.h"
#include "git.h"

#include "keygate/base/encoding.h"
#include "keygate/base/hmac.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a FACT_HOOKS's `detail`. */
#define SAVED "hooks"
#define GIT_FOLDER "git-folder"
#define OWN_SETTING "setting"
#define DIGEST "digest"
#define HELD "held"

/* husky's hooks, in .husky/_, run the scripts above them. */
static bool is_huskys(const char *hooks)
{
    return strcmp(path_name(hooks), "_") == 0;
}

static int may_run(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !slice_ends_with(slice_of(entry->d_name), SLICE(".sample"));
}

struct copying {
    const struct layout *layout;
    struct error *error;
};

/* Later jails can read the copy. So what this one cannot write, which may be a secret, is only linked to. */
static bool copy_hook(const struct copying *copying, const char *path, const char *copy)
{
    struct file_path real;
    return (path_resolve(path, &real) &&
            (layout_lets_write(copying->layout, real.text) ? tree_copy_file(real.text, copy)
                                                           : symlink(real.text, copy) == 0)) ||
           FAIL_ERRNO(copying->error, "cannot copy %s", path);
}

/* Describes a folder's files, whether they are links or not; and copies them, unless `copy` is NULL. */
static bool read_folder(const char *folder, const char *copy, struct buffer *out,
                        const struct copying *copying)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, may_run, alphasort);
    bool ok = !copy || folder_make(copy, ACCESSPERMS, copying->error);
    for (int i = 0; i < count; i++) {
        struct file_path path = file_path_join(folder, entries[i]->d_name);
        struct stat status;
        if (stat(path.text, &status) == 0 && S_ISREG(status.st_mode)) {
            buffer_printf(out, "%s/%d/%lld/", entries[i]->d_name, access(path.text, X_OK),
                          (long long)status.st_size);
            if (status.st_size >= BUFFER_DEFAULT_CAP || !tree_read_file(path.text, true, out))
                buffer_printf(out, "%lld.%ld", (long long)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
            ok =
                ok && (!copy || copy_hook(copying, path.text, file_path_join(copy, entries[i]->d_name).text));
        }
        free(entries[i]);
    }
    free(entries);
    return ok;
}

/* Within the folder of a copy, this is where the hooks are. */
static struct file_path hooks_in(const char *copy, const char *hooks)
{
    return is_huskys(hooks) ? file_path_join(copy, "_") : file_path_join("", copy);
}

static bool read_hooks(const char *hooks, const char *copy, const struct copying *copying,
                       struct digest *digest)
{
    struct buffer text = { .sensitive = true, .cap = SIZE_MAX };
    bool ok = (!is_huskys(hooks) || read_folder(file_path_folder(hooks).text, copy, &text, copying)) &&
              read_folder(hooks, copy ? hooks_in(copy, hooks).text : NULL, &text, copying);
    *digest = hmac(&(struct digest){ { 0 } }, "hooks", buffer_slice(&text));
    buffer_free(&text);
    return ok;
}

bool git_hooks_save(struct run_folder *run, const struct layout *layout, const char *hooks,
                    const char *git_folder, const char *own_setting, struct error *error)
{
    struct file_path folder = run_folder_new_path(run);
    struct digest digest;
    run_folder_add(run, FACT_HOOKS, hooks, folder.text);
    return read_hooks(hooks, file_path_join(folder.text, SAVED).text, &(struct copying){ layout, error },
                      &digest) &&
           tree_write(file_path_join(folder.text, DIGEST).text, digest_slice(&digest), 0600, error) &&
           tree_write(file_path_join(folder.text, GIT_FOLDER).text, slice_of(git_folder), 0600, error) &&
           tree_write(file_path_join(folder.text, OWN_SETTING).text, slice_of(own_setting), 0600, error);
}

static bool have_changed(const struct fact *hooks)
{
    struct buffer before = { 0 };
    struct digest now;
    bool have = !read_hooks(hooks->path, NULL, NULL, &now) ||
                !slice_equal(digest_slice(&now), tree_read(hooks->detail, DIGEST, &before));
    buffer_free(&before);
    return have;
}

static bool hold(const struct run_folder *run, const struct fact *hooks, const char *git_folder,
                 struct error *error)
{
    struct file_path copy = file_path_join(
        file_path_join(file_path_join(git_folder, "keygate-hooks").text, path_name(run->path.text)).text,
        path_name(hooks->detail));
    struct git git = { .program = run_folder_find(run, FACT_GIT, NULL)->path, .error = error };
    tree_remove(copy.text);
    return tree_copy(file_path_join(hooks->detail, SAVED).text, copy.text, NULL, error) &&
           GIT(&git, SLICE(""), NULL, "config", "--file", file_path_join(git_folder, "config").text,
               "--replace-all", "core.hooksPath", hooks_in(copy.text, hooks->path).text) &&
           tree_write(file_path_join(hooks->detail, HELD).text, SLICE(""), 0600, error);
}

static void say_how_to_go_back(const struct fact *hooks, const char *git_folder, struct report *report)
{
    struct buffer own = { 0 }, command = { 0 };
    buffer_add_text(&command, "git config --file ");
    shell_quote(slice_of(file_path_join(git_folder, "config").text), &command);
    buffer_add_text(&command, tree_read(hooks->detail, OWN_SETTING, &own).len ? " core.hooksPath "
                                                                              : " --unset core.hooksPath");
    if (own.len > 0)
        shell_quote(buffer_slice(&own), &command);
    report_warning(
        report, "the hooks of %s changed, so your git runs a copy from before. Read them, and then run: %s",
        hooks->path, buffer_string(&command));
    buffer_free(&own);
    buffer_free(&command);
}

void git_hooks_hold_changed(const struct run_folder *run, struct report *report)
{
    struct buffer git_folder = { 0 };
    FACTS_EACH(hooks, run, FACT_HOOKS) {
        struct error error;
        bool is_held = path_type(file_path_join(hooks->detail, HELD).text) != 0;
        if (!is_held && !have_changed(hooks))
            continue;
        tree_read(hooks->detail, GIT_FOLDER, &git_folder);
        is_held = is_held || hold(run, hooks, buffer_string(&git_folder), &error);
        if (report && is_held)
            say_how_to_go_back(hooks, buffer_string(&git_folder), report);
        else if (report)
            report_warning(report, "the hooks of %s changed; read them before you run git (%s)", hooks->path,
                           error.text);
    }
    buffer_free(&git_folder);
}
