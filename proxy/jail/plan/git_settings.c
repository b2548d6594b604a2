/* What the jail's git is told in place of the user's global configuration: the settings that shape a commit.
 */
#include "jail/git/git.h"

#include "keygate/jail/jail.h"

#include <stdlib.h>

#define JAIL_GIT_IGNORE JAIL_FOLDER "/gitignore"
#define JAIL_GIT_ATTRIBUTES JAIL_FOLDER "/gitattributes"

static const char *const passed_on[] = {
    "user.name",
    "user.email",
    "author.*",
    "committer.*",
    "filter.**",
    "merge.**",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.whitespace",
    "core.hookspath",
    "core.commentchar",
    "commit.cleanup",
    "i18n.*",
    "init.defaultbranch",
    "pull.*",
    "rebase.*",
    "push.default",
    "push.autosetupremote",
    "lfs.fetchinclude",
    "lfs.fetchexclude",
    NULL,
};

/* Tidying the copy would be work for nothing. */
static const char own_settings[] =
    "[core]\n\texcludesFile = " JAIL_GIT_IGNORE "\n\tattributesFile = " JAIL_GIT_ATTRIBUTES "\n"
    "[filter \"" JAIL_GIT_REFUSING_FILTER "\"]\n\trequired = true\n"
    "\tclean = \"echo keygate stands in for this file, so it cannot be added >&2; false\"\n\tsmudge = cat\n"
    "[push]\n\tdefault = current\n"
    "[gc]\n\tauto = 0\n"
    "[maintenance]\n\tauto = false\n";

static struct file_path usual_file(const struct layout *layout, const char *name)
{
    const char *settings = getenv("XDG_CONFIG_HOME");
    return file_path_join(
        settings && settings[0] ? settings : file_path_join(layout->home.text, ".config").text, name);
}

static bool show_copy(struct jail *jail, const char *file, const char *path, struct error *error)
{
    struct buffer text = { 0 };
    if (file_is_regular(file) && !layout_may_be_misled(&jail->layout, file) &&
        !layout_can_redirect(&jail->layout, file) && !file_read(file, &text, error))
        report_warning(&jail->report, "%s", error->text);
    bool ok = plan_file(jail, path, buffer_slice(&text), error);
    buffer_free(&text);
    return ok;
}

static void say_what_is_missing(struct jail *jail, const struct setting *setting)
{
    struct file_path hooks = layout_locate(&jail->layout, jail->layout.work.text, setting->value.ptr), real;
    if (jail->checkouts.count == 0)
        return;
    if (slice_equal(setting->key, SLICE("commit.gpgsign")) && slice_equal(setting->value, SLICE("true")))
        report_note(&jail->report, "commits are not signed in the jail, which has no signing key");
    if (slice_equal(setting->key, SLICE("core.hookspath")) && file_is_folder(hooks.text) &&
        path_resolve(hooks.text, &real) && !layout_shows(&jail->layout, real.text))
        report_warning(&jail->report, "your git hooks are outside the jail; to run them there, add --ro %s",
                       real.text);
}

/* A repository's own settings may have been written by a jail, and could name any file. */
bool plan_git_settings(struct jail *jail, const struct jail_order *order, struct error *error)
{
    struct layout *layout = &jail->layout;
    const struct fact *git = run_folder_find(&jail->folder, FACT_GIT, NULL);
    struct buffer settings = { .sensitive = true, .cap = SIZE_MAX }, text = settings;
    struct file_path ignore = usual_file(layout, "git/ignore"),
                     attributes = usual_file(layout, "git/attributes");
    struct cleaned cleaned = { 0 };
    if (!git || !git_list_all_settings(git->path, layout->work.text, &settings))
        buffer_truncate(&settings, 0);
    buffer_add_text(&text, own_settings);
    struct slice rest = buffer_slice(&settings);
    for (struct setting each; git_take_setting(&rest, &each);) {
        if (git_key_matches(each.key, GIT_WORDS("user.name", "user.email")) ||
            (slice_equal(each.scope, SLICE("global")) && git_key_matches(each.key, passed_on)))
            git_write_setting(&each, &text);
        if (!slice_equal(each.scope, SLICE("global")))
            continue;
        say_what_is_missing(jail, &each);
        if (git_key_matches(each.key, GIT_WORDS("core.excludesfile", "core.attributesfile")))
            *(slice_ends_with(each.key, SLICE("excludesfile")) ? &ignore : &attributes) =
                layout_locate(layout, layout->work.text, each.value.ptr);
    }
    bool ok =
        plan_clean_text(order, KEY_FILE_GIT, buffer_slice(&text), &cleaned, error) &&
        plan_file(jail, JAIL_GIT_SETTINGS, buffer_slice(&cleaned.text), error) &&
        plan_file(jail, JAIL_GIT_CONFIG,
                  SLICE("[include]\n\tpath = /etc/gitconfig\n\tpath = " JAIL_GIT_SETTINGS "\n"), error) &&
        show_copy(jail, ignore.text, JAIL_GIT_IGNORE, error) &&
        show_copy(jail, attributes.text, JAIL_GIT_ATTRIBUTES, error);
    buffer_free(&settings);
    buffer_free(&text);
    buffer_free(&cleaned.text);
    return ok;
}
