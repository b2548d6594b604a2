#include "jail/git/return.h"

#include "keygate/jail/ending.h"
#include "keygate/jail/usual_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAMES_MAX = 12, GIT_FOLDER_ROOM = 300 };

static void note_if_changed(struct ending_search *search, const char *path, const char *root)
{
    struct stat status;
    if (lstat(path, &status) != 0 || status.st_ctim.tv_sec < search->start.tv_sec ||
        (status.st_ctim.tv_sec == search->start.tv_sec && status.st_ctim.tv_nsec < search->start.tv_nsec))
        return;
    if (search->runs_later_count++ < NAMES_MAX)
        buffer_printf(&search->runs_later, "%s%s", search->runs_later.len ? ", " : "",
                      path_below(path, root));
}

/* A folder of any other name may be one of the project's, so it only stops being a repository. */
static bool disarm(struct ending_search *search, const char *folder)
{
    if (!run_folder_find(search->run, FACT_GIT, NULL) || !slice_ends_with(slice_of(folder), SLICE(".git"))) {
        git_set_aside(file_path_join(folder, "HEAD").text, search->report);
        return false;
    }
    git_disarm(search->run, folder, search->report);
    ARENA_PUSH(&search->arena, &search->disarmed, arena_string(&search->arena, slice_of(folder)));
    return true;
}

struct root_search {
    struct ending_search *search;
    const char *root;
    struct strings pending; /* folders to walk */
};

/* git can go deeper than a path can, since it changes folder on the way. */
static void move_to_top(struct root_search *root, const char *path)
{
    struct ending_search *search = root->search;
    struct file_path place = file_path_join(root->root, "too-deep-XXXXXX");
    chmod(file_path_folder(path).text, S_IRWXU);
    chmod(path, S_IRWXU);
    if (access(root->root, W_OK) != 0)
        chmod(root->root, S_IRWXU);
    if (mkdtemp(place.text) && rename(path, place.text) == 0) {
        ARENA_PUSH(&search->arena, &root->pending, arena_string(&search->arena, slice_of(place.text)));
        report_warning(search->report, "a folder lay too deep to be searched, so it is now %s", place.text);
    } else {
        report_warning(search->report,
                       "a folder lies too deep to be searched; delete %.200s... before you run git", path);
    }
}

static void visit(void *context, struct listing *listing)
{
    struct ending_search *search = ((struct root_search *)context)->search;
    const char *root = ((struct root_search *)context)->root;
    bool is_in_git = false;
    for (size_t i = 0; i < search->disarmed.count; i++)
        is_in_git |= path_is_within(listing->folder, search->disarmed.items[i]);
    if (!is_in_git && git_is_folder(listing))
        is_in_git = disarm(search, listing->folder);
    enum folder_use use =
        is_in_git ? FOLDER_OF_PACKAGES : usual_folder_use(path_below(listing->folder, root));
    for (size_t i = 0; i < listing->entries.count; i++) {
        struct entry *entry = &listing->entries.items[i];
        bool is_git = strcmp(entry->name, ".git") == 0;
        bool runs_later = entry->type != DT_DIR && use != FOLDER_OF_PACKAGES &&
                          (use == FOLDER_RUNS_LATER || usual_file_runs_later(entry->name));
        if (entry->type != DT_DIR && !is_git && !runs_later)
            continue;
        struct file_path path = file_path_join(listing->folder, entry->name);
        entry->is_skipped = run_folder_knows(search->run, path.text);
        if (entry->type == DT_DIR && strlen(path.text) > TREE_PATH_MAX - GIT_FOLDER_ROOM && !is_git) {
            move_to_top(context, path.text);
            entry->is_skipped = true;
        }
        if (is_git && entry->type != DT_DIR && !entry->is_skipped)
            ARENA_PUSH(&search->arena, &search->pointers, arena_string(&search->arena, slice_of(path.text)));
        if (runs_later)
            note_if_changed(search, path.text, root);
    }
}

void ending_search_folders(struct ending_search *search)
{
    FACTS_EACH(root, search->run, FACT_ROOT) {
        struct root_search one = { .search = search, .root = root->path };
        if (!run_folder_knows(search->run, root->path))
            ARENA_PUSH(&search->arena, &one.pending, root->path);
        for (size_t i = 0; i < one.pending.count; i++)
            tree_walk(one.pending.items[i], true, visit, &one);
    }
    if (search->runs_later_count > NAMES_MAX)
        buffer_printf(&search->runs_later, ", and %zu more", search->runs_later_count - NAMES_MAX);
    if (search->runs_later_count > 0)
        report_note(search->report, "Read these changed files, which run later outside the jail: %s",
                    buffer_string(&search->runs_later));
}

static bool is_sound(const struct ending_search *search, const char *pointer)
{
    struct file_path folder;
    if (!git_follow(pointer, SLICE("gitdir: "), &folder))
        return false;
    for (size_t i = 0; i < search->disarmed.count; i++) {
        if (path_is_within(folder.text, search->disarmed.items[i]))
            return true;
    }
    return git_is_users_own(search->run, folder.text);
}

void ending_check_pointers(const struct ending_search *search)
{
    for (size_t i = 0; i < search->pointers.count; i++) {
        if (!is_sound(search, search->pointers.items[i]))
            git_set_aside(search->pointers.items[i], search->report);
    }
}
