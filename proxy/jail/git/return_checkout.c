/* What belongs to one checkout: its HEAD, its index, and a merge or rebase that is under way. */
#include "return.h"

#include <sys/stat.h>

static const char *const plain_files[] = { "MERGE_HEAD",          "MERGE_MODE",       "MERGE_MSG",
                                           "MERGE_AUTOSTASH",     "CHERRY_PICK_HEAD", "REVERT_HEAD",
                                           "REBASE_HEAD",         "ORIG_HEAD",        "SQUASH_MSG",
                                           "info/sparse-checkout" };

struct head {
    struct buffer branch, commit; /* either may be empty */
};

static void read_head(struct git git, const char *name, struct head *head)
{
    struct file_path folder = file_path_join(git.folder, name);
    git.folder = folder.text;
    if (GIT(&git, SLICE(""), &head->branch, "symbolic-ref", "--quiet", "HEAD"))
        buffer_truncate(&head->branch, slice_first_line(buffer_slice(&head->branch)).len);
    if (GIT(&git, SLICE(""), &head->commit, "rev-parse", "--quiet", "--verify", "HEAD^{commit}"))
        buffer_truncate(&head->commit, slice_first_line(buffer_slice(&head->commit)).len);
}

static bool are_equal(const struct buffer *one, const struct buffer *other)
{
    return slice_equal(buffer_slice(one), buffer_slice(other));
}

static bool is_at(const struct git_return *back, const char *ref, const struct buffer *commit)
{
    struct buffer id = { 0 };
    bool exists = GIT(&back->user, SLICE(""), &id, "rev-parse", "--quiet", "--verify", ref);
    bool is = slice_equal(exists ? slice_first_line(buffer_slice(&id)) : SLICE(""), buffer_slice(commit));
    buffer_free(&id);
    return is;
}

/* The refs have come back by now. So a branch that is not where the jail has it was moved outside. */
static bool was_left_alone(const struct git_return *back, struct head *start, struct head *jail,
                           struct head *user)
{
    bool is_in_place = (are_equal(&user->branch, &start->branch) &&
                        (user->branch.len > 0 || are_equal(&user->commit, &start->commit))) ||
                       (are_equal(&user->branch, &jail->branch) && are_equal(&user->commit, &jail->commit));
    return is_in_place && (jail->branch.len == 0 || is_at(back, buffer_string(&jail->branch), &jail->commit));
}

static bool keep(const struct git_return *back, const char *label, struct buffer *commit)
{
    struct buffer ref = { 0 };
    buffer_printf(&ref, "refs/keygate/%s-%s/%s", label, path_name(back->run->path.text),
                  buffer_string(commit));
    bool ok = git_check_whole(back, buffer_slice(commit)) &&
              GIT(&back->user, SLICE(""), NULL, "update-ref", buffer_string(&ref), buffer_string(commit));
    buffer_free(&ref);
    return ok;
}

static bool move_head(const struct git_return *back, const char *name, struct head *jail, struct head *user)
{
    struct file_path folder = file_path_join(back->user.folder, name);
    struct git git = back->user;
    git.folder = folder.text;
    if (are_equal(&jail->branch, &user->branch) && are_equal(&jail->commit, &user->commit))
        return true;
    if (user->branch.len == 0 && user->commit.len > 0 && !keep(back, "before", &user->commit))
        return false;
    if (slice_starts_with(buffer_slice(&jail->branch), SLICE("refs/heads/")))
        return GIT(&git, SLICE(""), NULL, "symbolic-ref", "-m", "keygate run", "HEAD",
                   buffer_string(&jail->branch));
    return jail->commit.len == 0 || (git_check_whole(back, buffer_slice(&jail->commit)) &&
                                     GIT(&git, SLICE(""), NULL, "update-ref", "-m", "keygate run",
                                         "--no-deref", "HEAD", buffer_string(&jail->commit)));
}

/* Or the folder could be a repository, with settings of its own. */
static void leave_out_repository(void *context, struct listing *listing)
{
    (void)context;
    for (size_t i = 0; i < listing->entries.count; i++) {
        struct entry *entry = &listing->entries.items[i];
        entry->is_skipped = entry->type != DT_REG || slice_equal_nocase(slice_of(entry->name), SLICE("HEAD"));
    }
}

/* Uncommitted edits that a rebase has put aside. */
static bool keep_autostash(const struct git_return *back, const char *sequence)
{
    struct buffer id = { 0 };
    buffer_truncate(&id, slice_first_line(tree_read(sequence, "autostash", &id)).len);
    bool ok = !git_is_id(buffer_slice(&id)) || git_add_stash(back, buffer_string(&id), "autostash");
    buffer_free(&id);
    return ok;
}

static bool return_file(const struct git_return *back, const char *name, bool is_sequence)
{
    struct file_path from = file_path_join(back->jail.folder, name),
                     to = file_path_join(back->user.folder, name);
    if (!tree_differs(file_path_join(back->start.folder, name).text, from.text))
        return true;
    if (is_sequence && git_sequence_runs_programs(from.text)) {
        report_note(back->report,
                    "An unfinished rebase or cherry-pick would run programs, so %s was not brought back.",
                    to.text);
        return keep_autostash(back, from.text);
    }
    tree_remove(to.text);
    if (path_type(from.text) != (is_sequence ? S_IFDIR : S_IFREG))
        return true;
    return is_sequence ? tree_copy(from.text, to.text, leave_out_repository, back->error)
                       : folder_make(file_path_folder(to.text).text, ACCESSPERMS, back->error) &&
                             (tree_copy_file(from.text, to.text) ||
                              FAIL_ERRNO(back->error, "cannot write %s", to.text));
}

static bool return_state(const struct git_return *back, const char *name)
{
    bool ok = git_return_checkout_settings(back, name);
    for (size_t i = 0; ok && i < COUNT_OF(plain_files); i++)
        ok = return_file(back, file_path_join(name, plain_files[i]).text, false);
    for (const char *const *each = git_sequences; ok && *each; each++)
        ok = return_file(back, file_path_join(name, *each).text, true);
    return ok;
}

bool git_return_checkout(const struct git_return *back, const char *name, const char *top)
{
    struct head start = { 0 }, jail = { 0 }, user = { 0 }, *const heads[] = { &start, &jail, &user };
    read_head(back->start, name, &start);
    read_head(back->jail, name, &jail);
    read_head(back->user, name, &user);
    bool ok = true,
         has_moved = !are_equal(&jail.branch, &start.branch) || !are_equal(&jail.commit, &start.commit);
    if (was_left_alone(back, &start, &jail, &user)) {
        ok = git_return_index(back, name, top) && move_head(back, name, &jail, &user) &&
             return_state(back, name);
    } else if (has_moved && jail.commit.len > 0) {
        ok = jail.branch.len > 0 || keep(back, "head", &jail.commit);
        report_note(back->report,
                    "HEAD was also moved outside the jail, so %s keeps yours. The command ended at %.12s.",
                    top, buffer_string(&jail.commit));
    }
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        buffer_free(&heads[i]->branch);
        buffer_free(&heads[i]->commit);
    }
    return ok;
}
