#include "return.h"

#include <stdio.h>
#include <sys/stat.h>

/* git must be able to open the copy, however the jail left it. */
static bool mend(const struct git_return *back)
{
    const char *copy = back->jail.folder;
    struct buffer text = { 0 };
    struct slice head = slice_first_line(tree_read(copy, "HEAD", &text));
    bool ok = slice_starts_with(head, SLICE("ref: refs/")) || git_is_id(head) ||
              tree_write(file_path_join(copy, "HEAD").text, tree_read(back->start.folder, "HEAD", &text),
                         0600, back->error);
    buffer_free(&text);
    tree_remove(file_path_join(copy, "objects/info").text);
    return ok && folder_make(file_path_join(copy, "refs").text, S_IRWXU, back->error) &&
           git_make_inert(&back->user, back->start.folder, back->start.folder) &&
           git_make_inert(&back->user, copy, back->start.folder);
}

struct step {
    const struct git_return *back;
    bool ok;
};

/* A submodule that the jail fetched. It is disarmed before it gets a name by which git would find it. */
static void return_module(void *context, struct listing *listing)
{
    struct step *step = context;
    const struct git_return *back = step->back;
    if (!git_is_folder(listing))
        return;
    listing_skip_all(listing);
    struct file_path place =
        file_path_join(back->user.folder, path_below(listing->folder, back->jail.folder));
    struct file_path temporary = file_path_join(back->user.folder, "keygate-module");
    bool is_free = listing->depth > 0 && place.text[0] && !path_type(place.text);
    for (struct file_path above = file_path_folder(place.text);
         is_free && strcmp(above.text, back->user.folder) != 0; above = file_path_folder(above.text))
        is_free = !path_type(file_path_join(above.text, "objects").text);
    if (!is_free || !step->ok)
        return;
    git_disarm(back->run, listing->folder, back->report);
    tree_remove(temporary.text);
    step->ok =
        tree_copy(listing->folder, temporary.text, NULL, back->error) &&
        folder_make(file_path_folder(place.text).text, ACCESSPERMS, back->error) &&
        (rename(temporary.text, place.text) == 0 || FAIL_ERRNO(back->error, "cannot make %s", place.text));
}

static bool add_worktree(const struct git_return *back, const char *folder, const char *pointer)
{
    struct buffer line = { 0 }, text = { 0 };
    buffer_printf(&line, "%s\n", pointer);
    bool ok = tree_write(file_path_join(folder, "commondir").text, SLICE("../..\n"), 0666, back->error) &&
              tree_write(file_path_join(folder, "HEAD").text, tree_read(back->start.folder, "HEAD", &text),
                         0666, back->error) &&
              tree_write(file_path_join(folder, "gitdir").text, buffer_slice(&line), 0666, back->error);
    buffer_free(&line);
    buffer_free(&text);
    return ok;
}

/* Only one whose checkout the jail could write, and which was its own from the start or is new. */
static bool return_worktree(const struct git_return *back, const char *name)
{
    struct file_path users = file_path_join(back->user.folder, name),
                     jails = file_path_join(back->jail.folder, name);
    struct file_path at_start = file_path_join(back->start.folder, name), pointer;
    bool is_new = !path_type(at_start.text);
    if (!git_follow(file_path_join(is_new ? jails.text : users.text, "gitdir").text, SLICE(""), &pointer) ||
        strcmp(path_name(pointer.text), ".git") != 0 || !run_folder_lets_write(back->run, pointer.text) ||
        (is_new && (path_type(users.text) || run_folder_knows(back->run, pointer.text))))
        return true;
    if (is_new &&
        !(add_worktree(back, users.text, pointer.text) && add_worktree(back, at_start.text, pointer.text)))
        return false;
    struct step step = { back, true };
    tree_walk(file_path_join(jails.text, "modules").text, false, return_module, &step);
    return step.ok &&
           tree_write(file_path_join(jails.text, "commondir").text, SLICE("../..\n"), 0600, back->error) &&
           git_return_checkout(back, name, file_path_folder(pointer.text).text);
}

static void return_worktrees(void *context, struct listing *listing)
{
    struct step *step = context;
    for (size_t i = 0; step->ok && i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        if (entry->type == DT_DIR)
            step->ok = return_worktree(step->back, file_path_join("worktrees", entry->name).text);
    }
    listing_skip_all(listing);
}

static bool return_all(const struct git_return *back)
{
    struct step step = { back, mend(back) && git_return_objects(back) };
    tree_walk(file_path_join(back->jail.folder, "modules").text, false, return_module, &step);
    step.ok = step.ok && git_return_refs(back) && git_return_settings(back);
    FACTS_EACH(checkout, back->run, FACT_CHECKOUT) {
        if (step.ok && strcmp(checkout->detail, back->user.folder) == 0)
            step.ok = git_return_checkout(back, ".", checkout->path);
    }
    tree_walk(file_path_join(back->jail.folder, "worktrees").text, false, return_worktrees, &step);
    return step.ok;
}

/* The copy from the start may have lost its configuration to the snapshot. */
static bool has_changed(const struct git_return *back)
{
    struct file_path moved = file_path_join(back->copies, COPY_AT_START ".config");
    struct file_path config = file_path_join(back->start.folder, "config");
    if (path_type(file_path_join(back->copies, COPY_FOR_JAIL ".config").text))
        return true;
    if (path_type(moved.text) && rename(moved.text, config.text) != 0)
        return true;
    return tree_differs(back->start.folder, back->jail.folder);
}

bool git_return(const struct run_folder *run, const struct fact *repository, struct report *report,
                struct error *error)
{
    struct file_path start = file_path_join(repository->detail, COPY_AT_START),
                     jail = file_path_join(repository->detail, COPY_FOR_JAIL),
                     objects = file_path_join(repository->path, "objects");
    struct git user = { run_folder_find(run, FACT_GIT, NULL)->path, repository->path, objects.text,
                        .error = error };
    struct git_return back = { run, repository->detail, user, user, user, report, error };
    back.start.folder = start.text;
    back.jail.folder = jail.text;
    if (!has_changed(&back))
        return true;
    if (!run_folder_knows(run, repository->path))
        return FAIL(error, "it was moved or replaced during the run");
    if (tree_differs(file_path_join(start.text, "hooks").text, file_path_join(jail.text, "hooks").text) &&
        !path_type(file_path_join(repository->detail, COPY_FOR_JAIL ".config").text))
        report_note(report, "Changes to the hooks in %s were not brought back.", repository->path);
    tree_make_plain(jail.text);
    return return_all(&back);
}
