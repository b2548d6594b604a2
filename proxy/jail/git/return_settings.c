/* Settings come back only from a list of harmless ones, and none changes where the user's own remotes lead.
 */
#include "return.h"

#include "keygate/base/glob.h"

static const char *const checkout_keys[] = { "core.sparsecheckout",
                                             "core.sparsecheckoutcone",
                                             "index.sparse",
                                             "extensions.worktreeconfig",
                                             "submodule.**.active",
                                             "submodule.active",
                                             NULL };
static const char *const branch_keys[] = { "branch.**.remote", "branch.**.merge", "branch.**.rebase",
                                           "branch.**.description", NULL };
static const char *const remote_keys[] = { "remote.**.url", "remote.**.fetch", "submodule.**.url", NULL };
static const char *const repository_keys[] = { "core.repositoryformatversion",
                                               "core.filemode",
                                               "core.bare",
                                               "core.logallrefupdates",
                                               "core.symlinks",
                                               "core.ignorecase",
                                               "core.autocrlf",
                                               "extensions.objectformat",
                                               "extensions.refstorage",
                                               "user.name",
                                               "user.email",
                                               "lfs.repositoryformatversion",
                                               "remote.**.promisor",
                                               "remote.**.partialclonefilter",
                                               "remote.**.tagopt",
                                               NULL };

static bool is_in_url(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-._~:/@%+");
}

static bool is_in_name(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_");
}

/* Not a path, where a repository's hooks would run, and not a helper such as ext::. */
static bool is_network_url(struct slice url)
{
    struct slice rest = url, user = slice_take_while(&rest, is_in_name);
    bool is_ssh = user.len > 0 && user.ptr[0] != '-' && slice_skip(&rest, SLICE("@")) &&
                  slice_find(rest, SLICE(":")) < slice_find(rest, SLICE("/"));
    return slice_all(url, is_in_url) && slice_find(url, SLICE("::")) == url.len &&
           (is_ssh || slice_starts_with(url, SLICE("https://")) || slice_starts_with(url, SLICE("http://")) ||
            slice_starts_with(url, SLICE("ssh://")));
}

/* For a.b.c that is `a.b.`, and for a.b it is `a.`. */
static struct slice section_of(struct slice key)
{
    while (key.len > 0 && key.ptr[key.len - 1] != '.')
        key.len--;
    return key;
}

bool git_setting_is_harmless(const struct setting *setting, bool is_new_repository)
{
    struct slice key = setting->key, value = setting->value;
    if (git_key_matches(key, GIT_WORDS("branch.**.remote")))
        return slice_equal(value, SLICE(".")) || slice_all(value, is_in_name);
    if (git_key_matches(key, GIT_WORDS("remote.**.fetch")))
        return glob_match_value(SLICE("+refs/heads/**:refs/remotes/**"), value);
    if (git_key_matches(key, remote_keys))
        return is_network_url(value);
    return git_key_matches(key, checkout_keys) || git_key_matches(key, branch_keys) ||
           (is_new_repository && git_key_matches(key, repository_keys));
}

enum likeness { SAME_SETTING, SAME_KEY, SAME_SECTION };

static bool has(const struct buffer *settings, const struct setting *wanted, enum likeness likeness)
{
    struct slice rest = buffer_slice(settings);
    for (struct setting each; git_take_setting(&rest, &each);) {
        if (likeness == SAME_SECTION ? slice_equal(section_of(each.key), section_of(wanted->key))
                                     : slice_equal(each.key, wanted->key) &&
                                           (likeness == SAME_KEY || slice_equal(each.value, wanted->value)))
            return true;
    }
    return false;
}

static bool has_remote(const struct buffer *settings, struct slice name)
{
    struct buffer key = { 0 };
    buffer_printf(&key, "remote.%.*s.url", SLICE_ARG(name));
    bool found = has(settings, &(struct setting){ .key = buffer_slice(&key) }, SAME_KEY);
    buffer_free(&key);
    return found;
}

struct sides {
    struct buffer start, jail, user;
};

/* git reads a name that is no remote as a path. So a branch may follow only one that is, or is about to be.
 */
static bool may_follow(const struct sides *sides, const struct setting *setting)
{
    if (slice_equal(setting->value, SLICE(".")) || has_remote(&sides->user, setting->value))
        return true;
    struct slice rest = buffer_slice(&sides->jail);
    for (struct setting each; !has(&sides->user, setting, SAME_SECTION) && git_take_setting(&rest, &each);) {
        struct slice key = each.key;
        if (slice_skip(&key, SLICE("remote.")) && slice_skip(&key, setting->value) &&
            slice_equal(key, SLICE(".url")))
            return is_network_url(each.value);
    }
    return false;
}

static bool may_return(const struct sides *sides, const struct setting *setting)
{
    if (!git_setting_is_harmless(setting, false))
        return false;
    if (git_key_matches(setting->key, GIT_WORDS("branch.**.remote")))
        return may_follow(sides, setting);
    return !git_key_matches(setting->key, remote_keys) || !has(&sides->user, setting, SAME_SECTION);
}

static bool change(const struct git_return *back, const char *file, const struct setting *setting,
                   bool is_removal)
{
    struct buffer key = { 0 };
    buffer_add(&key, setting->key);
    bool ok = GIT(&back->user, SLICE(""), NULL, "config", "--file", file,
                  is_removal ? "--unset-all" : "--replace-all", "--", buffer_string(&key),
                  is_removal ? NULL : setting->value.ptr);
    buffer_free(&key);
    return ok;
}

static bool return_file(const struct git_return *back, const char *start, const char *jail, const char *user)
{
    struct sides sides = { 0 };
    struct buffer left = { 0 };
    if (!tree_differs(start, jail))
        return true;
    bool ok = git_list_settings(&back->user, start, &sides.start) &&
              git_list_settings(&back->user, user, &sides.user);
    bool is_read = ok && git_list_settings(&back->user, jail, &sides.jail) && sides.jail.len > 0;
    struct setting each;
    for (struct slice rest = buffer_slice(&sides.jail); ok && git_take_setting(&rest, &each);) {
        if (has(&sides.start, &each, SAME_SETTING) || has(&sides.user, &each, SAME_SETTING))
            continue;
        if (!may_return(&sides, &each))
            buffer_printf(&left, "%s%.*s", left.len ? ", " : "", SLICE_ARG(each.key));
        else if ((ok = change(back, user, &each, false)) && slice_ends_with(each.key, SLICE(".url")))
            report_note(back->report, "New in git's settings: %.*s = %s", SLICE_ARG(each.key),
                        each.value.ptr);
    }
    for (struct slice rest = buffer_slice(&sides.start); ok && is_read && git_take_setting(&rest, &each);) {
        if (has(&sides.jail, &each, SAME_KEY) || !has(&sides.user, &each, SAME_SETTING))
            continue;
        if (git_key_matches(each.key, branch_keys) || git_key_matches(each.key, GIT_WORDS("core.sparse*")))
            ok = change(back, user, &each, true) && git_list_settings(&back->user, user, &sides.user);
        else
            buffer_printf(&left, "%sthe removal of %.*s", left.len ? ", " : "", SLICE_ARG(each.key));
    }
    if (left.len > 0)
        report_note(back->report, "Settings that were not brought back to %s: %s", user,
                    buffer_string(&left));
    buffer_free(&left);
    buffer_free(&sides.start);
    buffer_free(&sides.jail);
    buffer_free(&sides.user);
    return ok;
}

bool git_return_settings(const struct git_return *back)
{
    return return_file(back, file_path_join(back->copies, COPY_AT_START ".config").text,
                       file_path_join(back->copies, COPY_FOR_JAIL ".config").text,
                       file_path_join(back->user.folder, "config").text);
}

bool git_return_checkout_settings(const struct git_return *back, const char *name)
{
    struct file_path file = file_path_join(name, "config.worktree");
    return return_file(back, file_path_join(back->start.folder, file.text).text,
                       file_path_join(back->jail.folder, file.text).text,
                       file_path_join(back->user.folder, file.text).text);
}
