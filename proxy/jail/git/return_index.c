/*
 * The jail's index file never comes back: it could name a path in .git, or claim that a changed file is
 * unchanged. The entries that differ from the start are put into the user's index by git, which checks each
 * path.
 */
#include "return.h"

#include <poll.h>
#include <sys/stat.h>

#define EMPTY_BLOB_SHA1 "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
#define EMPTY_BLOB_SHA256 "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"

enum { LOCK_TRIES = 20, LOCK_WAIT_MS = 50 };

struct changes {
    const struct git_return *back;
    const char *top;
    struct git jail;
    struct buffer meant; /* the paths of `git add -N`, each between NULs; empty until they are needed */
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

/* `git add -N` looks like an empty file, which the next commit would take as it is. */
static bool is_only_meant(struct changes *changes, struct slice path, struct slice entry)
{
    struct buffer text = { 0 };
    if (!slice_equal(id_of(entry), SLICE(EMPTY_BLOB_SHA1)) &&
        !slice_equal(id_of(entry), SLICE(EMPTY_BLOB_SHA256)))
        return false;
    if (changes->meant.len == 0) {
        buffer_add_byte(&changes->meant, '\0');
        if (GIT(&changes->jail, SLICE(""), &text, "diff-files", "--diff-filter=A", "--name-only",
                "--ignore-submodules=all", "-z"))
            buffer_add(&changes->meant, buffer_slice(&text));
    }
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%c%s%c", '\0', path.ptr, '\0');
    bool is = slice_find(buffer_slice(&changes->meant), buffer_slice(&text)) < changes->meant.len;
    buffer_free(&text);
    return is;
}

static void note_change(struct changes *changes, struct slice path, struct slice old, struct slice new)
{
    struct file_path file = file_path_join(changes->top, path.ptr);
    bool exists = path_type(file.text) != 0;
    FACTS_EACH(covered, changes->back->run, FACT_COVERED) {
        if (old.len == 0 && path_is_within(file.text, covered->path))
            return;
    }
    if (old.len == 0 && is_only_meant(changes, path, new))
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

/* A path that the user has staged meanwhile is left as it is. */
static void compare(struct changes *changes, struct slice start, struct slice jail, struct slice user)
{
    while (start.len > 0 || jail.len > 0) {
        bool is_start_first =
            jail.len == 0 || (start.len > 0 && strcmp(path_of(start).ptr, path_of(jail).ptr) < 0);
        struct slice path = path_of(is_start_first ? start : jail);
        struct slice old = take_entries(&start, path), new = take_entries(&jail, path);
        if (slice_equal(old, new))
            continue;
        while (user.len > 0 && strcmp(path_of(user).ptr, path.ptr) < 0)
            slice_next(&user, '\0');
        if (slice_equal(slice_from(take_entries(&user, path), 1), slice_from(old, 1)))
            note_change(changes, path, old, new);
    }
}

static bool list(const struct git *git, struct buffer *out)
{
    return GIT(git, SLICE(""), out, "ls-files", "--stage", "-t", "-z");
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
    struct file_path at_start = file_path_join(back->start.folder, name),
                     in_jail = file_path_join(back->jail.folder, name);
    struct file_path starts = file_path_join(at_start.text, "index"),
                     jails = file_path_join(in_jail.text, "index"),
                     users = file_path_join(file_path_join(back->user.folder, name).text, "index");
    if (path_type(jails.text) != S_IFREG || !tree_differs(starts.text, jails.text))
        return true;
    struct buffer start = { 0 }, jail = { 0 }, user = { 0 }, empty = { .cap = SIZE_MAX };
    struct git git = { back->user.program, at_start.text, back->user.objects, NULL, top, back->error };
    struct changes changes = { back, top, git, empty, empty, empty, empty, empty };
    changes.jail.folder = in_jail.text;
    bool ok = list(&git, &start) && list(&changes.jail, &jail),
         is_touched = tree_differs(starts.text, users.text);
    git.index = users.text;
    ok = ok && (!is_touched || list(&git, &user));
    if (ok)
        compare(&changes, buffer_slice(&start), buffer_slice(&jail),
                buffer_slice(is_touched ? &user : &start));
    buffer_add(&changes.removed, buffer_slice(&changes.added));
    ok = ok && update(&git, &changes.removed, "--index-info", NULL) &&
         update(&git, &changes.skipped, "--skip-worktree", "--stdin") &&
         update(&git, &changes.unskipped, "--no-skip-worktree", "--stdin");
    struct buffer *const buffers[] = { &start,
                                       &jail,
                                       &user,
                                       &changes.meant,
                                       &changes.removed,
                                       &changes.added,
                                       &changes.skipped,
                                       &changes.unskipped };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    return ok;
}
