/* A repository that a jail made stays usable, with its commits. Whatever could make git act is renamed. */
#include "return.h"

#include <sys/stat.h>
#include <unistd.h>

const char *const git_sequences[] = { "rebase-merge", "rebase-apply", "sequencer", NULL };

void git_set_aside(const char *path, struct report *report)
{
    struct file_path folder = file_path_folder(path);
    struct stat status;
    if (!path_type(path))
        return;
    if (lstat(folder.text, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        chmod(folder.text, (status.st_mode & ALLPERMS) | S_IRWXU);
    if (path_move_aside(path, "refused"))
        report_warning(report, "git would have obeyed %s, which the command made; it is now %s.refused-*",
                       path, path_name(path));
    else
        report_warning(report,
                       "git would obey %s, which the command made: remove it before you run git there", path);
}

static bool has_step_that_runs(const char *folder, const char *name)
{
    struct buffer text = { .cap = SIZE_MAX };
    bool runs = false;
    for (struct slice rest = tree_read(folder, name, &text); rest.len > 0 && !runs;) {
        struct slice line = slice_next(&rest, '\n');
        slice_next_of(&line, "#abcdefghijklmnopqrstuvwxyz");
        struct slice word = slice_take_while(&line, ascii_is_letter);
        runs = slice_equal(word, SLICE("x")) || slice_equal(word, SLICE("exec"));
    }
    buffer_free(&text);
    return runs;
}

/* A strategy is the name of a program, and `git apply` can be told to write anywhere. */
bool git_sequence_runs_programs(const char *folder)
{
    struct buffer text = { .cap = SIZE_MAX };
    struct slice strategy = tree_read(folder, "strategy", &text);
    bool runs = strategy.len > 0 && !slice_equal(strategy, SLICE("ort\n")) &&
                !slice_equal(strategy, SLICE("recursive\n"));
    struct slice options = tree_read(folder, "opts", &text);
    runs |= slice_has_nocase(options, SLICE("strategy")) || slice_has_nocase(options, SLICE("include"));
    runs |= slice_has(tree_read(folder, "apply-opt", &text), '-');
    buffer_free(&text);
    return runs || has_step_that_runs(folder, "git-rebase-todo") || has_step_that_runs(folder, "todo");
}

struct disarming {
    const struct run_folder *run;
    struct git git;
    struct report *report;
};

/* git finds a checkout by its .git, so a submodule does without core.worktree, which could name any folder.
 */
static void disarm_settings(struct disarming *disarming, const char *file)
{
    struct buffer settings = { 0 }, kept = { 0 };
    bool is_harmless = git_list_settings(&disarming->git, file, &settings), has_worktree = false;
    struct slice rest = buffer_slice(&settings);
    for (struct setting each; git_take_setting(&rest, &each);) {
        if (git_setting_is_harmless(&each, true))
            git_write_setting(&each, &kept);
        else if (slice_equal(each.key, SLICE("core.worktree")))
            has_worktree = true;
        else
            is_harmless = false;
    }
    if (!is_harmless)
        git_set_aside(file, disarming->report);
    if ((!is_harmless || has_worktree) && !tree_write(file, buffer_slice(&kept), 0666, disarming->git.error))
        report_warning(disarming->report, "%s", disarming->git.error->text);
    buffer_free(&settings);
    buffer_free(&kept);
}

static bool leaves_checkout(struct slice path)
{
    bool leaves = false;
    while (path.len > 0 && !leaves) {
        struct slice part = slice_next(&path, '/');
        leaves = part.len == 0 || slice_equal(part, SLICE("..")) || slice_equal_nocase(part, SLICE(".git"));
    }
    return leaves;
}

/* git checks a path when it is put into the index, and not when it is read from there. */
static void disarm_index(struct disarming *disarming, const char *folder)
{
    struct file_path index = file_path_join(folder, "index");
    struct buffer paths = { 0 };
    struct git git = disarming->git;
    git.folder = folder;
    git.top = folder;
    bool is_sound = !path_type(index.text) || GIT(&git, SLICE(""), &paths, "ls-files", "-z");
    for (struct slice rest = buffer_slice(&paths); is_sound && rest.len > 0;)
        is_sound = !leaves_checkout(slice_next(&rest, '\0'));
    if (!is_sound)
        git_set_aside(index.text, disarming->report);
    buffer_free(&paths);
}

static const struct fact *find_lender(const struct run_folder *run, struct slice line)
{
    struct slice name;
    if (!slice_skip(&line, SLICE(LENT_OBJECTS "/")) || !slice_take_until(&line, '/', &name))
        return NULL;
    FACTS_EACH(repository, run, FACT_REPOSITORY) {
        if (slice_equal(name, slice_of(path_name(repository->detail))))
            return repository;
    }
    return NULL;
}

/* A clone of a jail's copy borrows the user's objects too, and now needs its own. It may borrow from nowhere
 * else. */
static void disarm_alternates(struct disarming *disarming, const char *folder)
{
    struct file_path file = file_path_join(folder, "objects/info/alternates");
    struct buffer text = { 0 }, lenders = { 0 };
    struct git git = disarming->git;
    bool has_others = false;
    git.folder = folder;
    for (struct slice rest = tree_read("", file.text, &text); rest.len > 0;) {
        const struct fact *lender = find_lender(disarming->run, slice_next(&rest, '\n'));
        if (lender)
            buffer_printf(&lenders, "%s/objects\n", lender->path);
        has_others |= !lender;
    }
    if (has_others || lenders.len == 0)
        git_set_aside(file.text, disarming->report);
    if (lenders.len > 0 && tree_write(file.text, buffer_slice(&lenders), 0666, git.error) &&
        GIT(&git, SLICE(""), NULL, "repack", "-a", "-d", "-n", "-q"))
        unlink(file.text);
    else if (lenders.len > 0)
        report_warning(disarming->report, "%s may lack objects that it borrowed: %s", folder,
                       git.error->text);
    buffer_free(&text);
    buffer_free(&lenders);
}

static bool was_set_aside(const char *name)
{
    return strstr(name, ".refused-") != NULL;
}

/* git would write through a link, and wait for ever at a pipe. */
static void disarm_files(void *context, struct listing *listing)
{
    struct disarming *disarming = context;
    struct file_path above = file_path_folder(listing->folder);
    bool holds_hooks = strcmp(path_name(listing->folder), "hooks") == 0 &&
                       (listing->depth == 1 || path_type(file_path_join(above.text, "objects").text));
    for (size_t i = 0; i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        struct file_path path = file_path_join(listing->folder, entry->name);
        bool is_hook = holds_hooks && entry->type == DT_REG && !strchr(entry->name, '.');
        if (entry->type == DT_REG && access(path.text, R_OK) != 0)
            chmod(path.text, S_IRUSR | S_IWUSR);
        if (is_hook || (entry->type != DT_REG && entry->type != DT_DIR && !was_set_aside(entry->name)))
            git_set_aside(path.text, disarming->report);
    }
}

static bool is_worktree_of_its_own_repository(const char *folder)
{
    struct buffer text = { 0 };
    bool is = slice_equal(tree_read(folder, "commondir", &text), SLICE("../..\n")) &&
              strcmp(path_name(file_path_folder(folder).text), "worktrees") == 0;
    buffer_free(&text);
    return is;
}

static void disarm_folder(void *context, struct listing *listing)
{
    struct disarming *disarming = context;
    const char *folder = listing->folder;
    if (listing->depth > 0 && !git_is_folder(listing) && !listing_find(listing, "worktrees"))
        return;
    if (listing->depth < 2 || !is_worktree_of_its_own_repository(folder))
        git_set_aside(file_path_join(folder, "commondir").text, disarming->report);
    git_set_aside(file_path_join(folder, "remotes").text, disarming->report);
    if (rmdir(file_path_join(folder, "branches").text) != 0)
        git_set_aside(file_path_join(folder, "branches").text, disarming->report);
    disarm_settings(disarming, file_path_join(folder, "config").text);
    disarm_settings(disarming, file_path_join(folder, "config.worktree").text);
    for (const char *const *each = git_sequences; *each; each++) {
        if (git_sequence_runs_programs(file_path_join(folder, *each).text))
            git_set_aside(file_path_join(folder, *each).text, disarming->report);
    }
    disarm_alternates(disarming, folder);
    disarm_index(disarming, folder);
}

void git_disarm(const struct run_folder *run, const char *folder, struct report *report)
{
    struct error error;
    struct disarming disarming = { run,
                                   { .program = run_folder_find(run, FACT_GIT, NULL)->path, .error = &error },
                                   report };
    tree_walk(folder, true, disarm_files, &disarming);
    tree_walk(folder, true, disarm_folder, &disarming);
}

bool git_is_users_own(const struct run_folder *run, const char *folder)
{
    FACTS_EACH(repository, run, FACT_REPOSITORY) {
        struct file_path worktrees = file_path_join(repository->path, "worktrees");
        if (strcmp(file_path_folder(folder).text, worktrees.text) == 0)
            return true;
        if ((path_is_within(folder, worktrees.text) ||
             path_is_within(folder, file_path_join(repository->path, "modules").text)) &&
            path_type(file_path_join(folder, "objects").text) == S_IFDIR)
            return true;
    }
    return false;
}
