#include "snapshot.h"
#include "return.h"

#include "keygate/base/encoding.h"

#include <errno.h>

#define INDEX "snapshot-index"

struct places {
    struct file_path copy, folder, objects, index;
};

/* It works in the copy from the start, so no filter runs, and the user's index stays as it is. */
static bool aim(const struct run_folder *run, const struct fact *checkout, struct places *places,
                struct git *git)
{
    struct file_path common = git_common_folder(checkout->detail);
    const struct fact *repository = run_folder_find(run, FACT_REPOSITORY, common.text);
    if (!repository)
        return false;
    places->copy = file_path_join(repository->detail, COPY_AT_START);
    places->folder = file_path_join(places->copy.text, path_below(checkout->detail, common.text));
    places->objects = file_path_join(common.text, "objects");
    places->index = file_path_join(run->path.text, INDEX);
    *git = (struct git){ run_folder_find(run, FACT_GIT, NULL)->path,
                         places->folder.text,
                         places->objects.text,
                         places->index.text,
                         checkout->path,
                         git->error };
    return true;
}

static bool list_changed(const struct git *git, struct buffer *out)
{
    return GIT(git, SLICE(""), out, "diff-files", "--name-only", "--ignore-submodules=all", "-z");
}

/* Files that the jail must not read are marked as skipped in this index, so none gets among the objects. */
bool git_snapshot_take(struct run_folder *run, const struct fact *checkout, struct error *error)
{
    struct places places;
    struct git git = { .error = error };
    if (!aim(run, checkout, &places, &git))
        return true;
    if (!tree_copy_file(file_path_join(places.folder.text, "index").text, places.index.text))
        return errno == ENOENT || FAIL_ERRNO(error, "cannot write %s", places.index.text);
    struct buffer changed = { 0 }, tree = { 0 };
    bool ok = git_make_inert(&git, places.copy.text, places.copy.text) && list_changed(&git, &changed) &&
              (changed.len == 0 || GIT(&git, buffer_slice(&changed), NULL, "update-index", "--add",
                                       "--remove", "-z", "--stdin")) &&
              GIT(&git, SLICE(""), &tree, "write-tree", "--missing-ok");
    buffer_truncate(&tree, slice_first_line(buffer_slice(&tree)).len);
    if (ok)
        run_folder_add(run, FACT_SNAPSHOT, checkout->path, buffer_string(&tree));
    buffer_free(&changed);
    buffer_free(&tree);
    return ok;
}

void git_snapshot_offer(const struct run_folder *run, struct report *report)
{
    const struct fact *snapshot = run_folder_find(run, FACT_SNAPSHOT, NULL);
    struct buffer changed = { 0 }, command = { 0 }, word = { 0 };
    struct places places;
    struct error ignored;
    struct git git = { .error = &ignored };
    if (!snapshot || !aim(run, run_folder_find(run, FACT_CHECKOUT, snapshot->path), &places, &git))
        return;
    buffer_add_text(&command, "git -C ");
    shell_quote(slice_of(snapshot->path), &command);
    buffer_printf(&command, " restore --overlay --source=%.12s -- .", snapshot->detail);
    FACTS_EACH(covered, run, FACT_COVERED) {
        if (!covered->detail[0] || !path_is_within(covered->path, snapshot->path))
            continue;
        buffer_truncate(&word, 0);
        buffer_printf(&word, ":(exclude,literal)%s", path_below(covered->path, snapshot->path));
        buffer_add_byte(&command, ' ');
        shell_quote(buffer_slice(&word), &command);
    }
    if (!list_changed(&git, &changed) || changed.len > 0)
        report_note(report, "Undo: %s", buffer_string(&command));
    buffer_free(&changed);
    buffer_free(&command);
    buffer_free(&word);
}
