/*
 * The jail's index file never comes back: it could name a path in .git, or claim that a changed file is
 * unchanged. The entries that differ from the start are put into the user's index by git, which checks each
 * path.
 */
#include "git_return.h"

#include <poll.h>
#include <sys/stat.h>

#define EMPTY_BLOB_SHA1 "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
#define EMPTY_BLOB_SHA256 "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"

enum { LOCK_TRIES = 20, LOCK_WAIT_MS = 50 };

struct changes {
    const struct git_return *back;
    const char *top;
    struct buffer removed, added, skipped, unskipped;
};

/* An entry is `TAG MODE ID STAGE`, a tab, its path and a NUL. */
static struct slice path_of(struct slice entries)
{
    struct slice first = slice_next(&entries, '\0');
    slice_next(&first, '\t');
    return first;
}

static struct slice id_of(struct slice entries)
{
    slice_next(&entries, ' ');
    slice_next(&entries, ' ');
    return slice_next(&entries, ' ');
}

/* A file with a conflict has several. */
static struct slice take_entries(struct slice *rest, struct slice path)
{
    struct slice whole = *rest;
    while (rest->len > 0 && slice_equal(path_of(*rest), path))
        slice_next(rest, '\0');
    return slice_head(whole, whole.len - rest->len);
}

static void note_change(struct changes *changes, struct slice path, struct slice old, struct slice new)
{
    struct file_path file = file_path_join(changes->top, path.ptr);
    struct stat status;
    bool exists = lstat(file.text, &status) == 0;
    /* `git add -N` looks like an empty file, which the next commit would take as it is. */
    bool is_only_meant = old.len == 0 && exists && status.st_size > 0 &&
                         (slice_equal(id_of(new), SLICE(EMPTY_BLOB_SHA1)) ||
                          slice_equal(id_of(new), SLICE(EMPTY_BLOB_SHA256)));
    FACTS_EACH(covered, changes->back->run, FACT_COVERED) {
        if (old.len == 0 && path_is_within(file.text, covered->path))
            return;
    }
    if (is_only_meant)
        return;
    if (!slice_equal(slice_from(old, 1), slice_from(new, 1))) {
        if (old.len > 0)
            buffer_printf(&changes->removed, "0 %.*s\t%s%c", SLICE_ARG(id_of(old)), path.ptr, '\0');
        for (struct slice rest = new, entry; slice_take_until(&rest, '\0', &entry);)
            buffer_printf(&changes->added, "%s%c", entry.ptr + strlen("H "), '\0');
    }
    /* A sparse checkout skips files that are not there. Skipping one that is would hide its changes. */
    if (new.len > 0 && new.ptr[0] == 'S' && !exists)
        buffer_printf(&changes->skipped, "%s%c", path.ptr, '\0');
    else if (new.len > 0 && new.ptr[0] == 'H' && old.len > 0 && old.ptr[0] == 'S')
        buffer_printf(&changes->unskipped, "%s%c", path.ptr, '\0');
}

static void compare(struct changes *changes, struct slice start, struct slice jail)
{
    while (start.len > 0 || jail.len > 0) {
        bool is_start_first =
            jail.len == 0 || (start.len > 0 && strcmp(path_of(start).ptr, path_of(jail).ptr) < 0);
        struct slice path = path_of(is_start_first ? start : jail);
        struct slice old = take_entries(&start, path), new = take_entries(&jail, path);
        if (!slice_equal(old, new))
            note_change(changes, path, old, new);
    }
}

static bool list(struct git git, const char *name, const char *top, struct buffer *out)
{
    struct file_path folder = file_path_join(git.folder, name);
    git.folder = folder.text;
    git.top = top;
    return GIT(&git, SLICE(""), out, "ls-files", "--stage", "-t", "-z");
}

/* An editor's `git status` holds the lock for a moment. */
static bool update(const struct git *git, const struct buffer *input, const char *option, const char *source)
{
    for (int i = 0; input->len > 0 && i < LOCK_TRIES; i++) {
        if (GIT(git, buffer_slice(input), NULL, "update-index", "-z", option, source))
            return true;
        if (!strstr(git->error->text, ".lock"))
            break;
        poll(NULL, 0, LOCK_WAIT_MS);
    }
    return input->len == 0;
}

bool git_return_index(const struct git_return *back, const char *name, const char *top)
{
    struct file_path folder = file_path_join(back->start.folder, name), own = file_path_join(name, "index");
    struct file_path jails = file_path_join(back->jail.folder, own.text),
                     users = file_path_join(back->user.folder, own.text);
    if (path_type(jails.text) != S_IFREG ||
        !tree_differs(file_path_join(folder.text, "index").text, jails.text))
        return true;
    struct buffer start = { 0 }, jail = { 0 }, empty = { .cap = SIZE_MAX };
    struct changes changes = { back, top, empty, empty, empty, empty };
    struct git git = { back->user.program, folder.text, back->user.objects, users.text, top, back->error };
    bool ok = list(back->start, name, top, &start) && list(back->jail, name, top, &jail);
    compare(&changes, buffer_slice(&start), buffer_slice(ok ? &jail : &start));
    buffer_add(&changes.removed, buffer_slice(&changes.added));
    ok = ok && update(&git, &changes.removed, "--index-info", NULL) &&
         update(&git, &changes.skipped, "--skip-worktree", "--stdin") &&
         update(&git, &changes.unskipped, "--no-skip-worktree", "--stdin");
    struct buffer *const buffers[] = { &start,           &jail,
                                       &changes.removed, &changes.added,
                                       &changes.skipped, &changes.unskipped };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    return ok;
}
