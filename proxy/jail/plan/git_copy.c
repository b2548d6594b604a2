/* Giving the jail a copy of a git folder, in that folder's place. It borrows the user's objects, and cannot
 * write them. */
#include "jail/git/return.h"

#include "keygate/jail/jail.h"

#include <sys/stat.h>

/* Each takes a few mounts, and bubblewrap slows with their square. */
enum { COPIES_MAX = 100 };

static bool is_whole(const char *folder)
{
    return path_type(file_path_join(folder, "objects").text) == S_IFDIR &&
           path_type(file_path_join(folder, "config").text) == S_IFREG &&
           !path_type(file_path_join(folder, "commondir").text);
}

bool plan_copies_git_folder(const struct jail *jail, const char *folder)
{
    for (size_t i = 0; i < size_min(jail->git_folders.count, COPIES_MAX); i++) {
        if (strcmp(jail->git_folders.items[i], folder) == 0)
            return is_whole(folder) && run_folder_find(&jail->folder, FACT_GIT, NULL);
    }
    return false;
}

/* A submodule's folder has a copy of its own. */
static void leave_out_the_bulk(void *context, struct listing *listing)
{
    (void)context;
    if (listing->depth > 0 && listing_find(listing, "objects") && git_is_folder(listing))
        listing_skip_all(listing);
    for (size_t i = 0; i < listing->entries.count; i++) {
        struct entry *entry = &listing->entries.items[i];
        entry->is_skipped |=
            (entry->type == DT_REG && slice_ends_with(slice_of(entry->name), SLICE(".lock"))) ||
            (listing->depth == 0 && (strcmp(entry->name, "objects") == 0 || strcmp(entry->name, "lfs") == 0 ||
                                     strcmp(entry->name, "FETCH_HEAD") == 0));
    }
}

/* Git LFS looks for its own objects beside each folder that git borrows from. */
static bool lend_objects(struct jail *jail, const char *folder, const char *copies, const char *copy,
                         struct error *error)
{
    struct layout *layout = &jail->layout;
    struct file_path lent = file_path_join(LENT_OBJECTS, path_name(copies));
    struct file_path objects = file_path_join(folder, "objects"),
                     large = file_path_join(folder, "lfs/objects"), real;
    struct buffer lines = { 0 }, text = { 0 };
    layout_add(layout, file_path_join(lent.text, "objects").text, ACCESS_READ, objects.text);
    if (path_resolve(large.text, &real) && strcmp(real.text, large.text) == 0)
        layout_add(layout, file_path_join(lent.text, "lfs/objects").text, ACCESS_READ, large.text);
    buffer_printf(&lines, "%s/objects\n", lent.text);
    for (struct slice rest = tree_read(objects.text, "info/alternates", &text); rest.len > 0;) {
        struct file_path written;
        if (!slice_to_string(slice_next(&rest, '\n'), written.text, sizeof written.text) ||
            !written.text[0] || !path_resolve(file_path_join(objects.text, written.text).text, &real))
            continue;
        buffer_printf(&lines, "%s\n", real.text);
        if (!layout_find(layout, real.text) ||
            layout_find(layout, real.text) == layout_find(layout, layout->home.text))
            report_warning(&jail->report, "%s borrows objects from outside the jail; to use git, add --ro %s",
                           folder, real.text);
    }
    bool ok =
        tree_write(file_path_join(copy, "objects/info/alternates").text, buffer_slice(&lines), 0644, error) &&
        folder_make(file_path_join(copy, "objects/pack").text, ACCESSPERMS, error);
    buffer_free(&lines);
    buffer_free(&text);
    return ok;
}

/* The user's global settings are included here too, since some agents tell git to skip the system's file. */
static bool write_settings(const struct jail_order *order, const char *copy, struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = SIZE_MAX }, whole = text;
    struct cleaned cleaned = { 0 };
    bool ok = plan_clean_text(order, KEY_FILE_GIT, tree_read(copy, "config", &text), &cleaned, error) &&
              (!cleaned.is_unsafe ||
               FAIL(error, "a repository's configuration holds a private key or a NUL; take it out"));
    buffer_add_text(&whole, "[include]\n\tpath = " JAIL_GIT_SETTINGS "\n");
    buffer_add(&whole, buffer_slice(&cleaned.text));
    ok = ok && tree_write(file_path_join(copy, "config").text, buffer_slice(&whole), 0644, error);
    buffer_free(&text);
    buffer_free(&whole);
    buffer_free(&cleaned.text);
    return ok;
}

static void write_pattern(const char *path, struct buffer *out)
{
    buffer_add_byte(out, '/');
    for (; *path; path++) {
        if (ascii_is_one_of(*path, "*?[\\"))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, (char)(ascii_is_one_of(*path, " \t\r\n") ? '?' : *path));
    }
}

static bool append(const char *copy, const char *name, const struct buffer *lines, struct error *error)
{
    struct buffer text = { .cap = SIZE_MAX };
    tree_read(copy, name, &text);
    buffer_printf(&text, "\n%.*s", SLICE_ARG(buffer_slice(lines)));
    bool ok = tree_write(file_path_join(copy, name).text, buffer_slice(&text), 0644, error);
    buffer_free(&text);
    return ok;
}

static bool skip_if_tracked(struct jail *jail, const struct git *git, const char *path)
{
    struct buffer tracked = { 0 };
    bool ok = GIT(git, SLICE(""), &tracked, "ls-files", "-z", "--", path_below(path, git->top)) &&
              (tracked.len == 0 ||
               GIT(git, buffer_slice(&tracked), NULL, "update-index", "--skip-worktree", "-z", "--stdin"));
    run_folder_add(&jail->folder, FACT_COVERED, path, tracked.len > 0 ? "tracked" : "");
    buffer_free(&tracked);
    return ok;
}

/* What covers a file must never be committed: git skips it, ignores it, and fails if it is made to add it. */
static bool keep_covers_out(struct jail *jail, const char *folder, const char *copy,
                            const struct fact checkout, struct error *error)
{
    struct file_path own = file_path_join(copy, path_below(checkout.detail, folder)),
                     objects = file_path_join(folder, "objects");
    struct git git = { run_folder_find(&jail->folder, FACT_GIT, NULL)->path,
                       own.text,
                       objects.text,
                       NULL,
                       checkout.path,
                       error };
    struct buffer ignored = { 0 }, attributes = { 0 };
    bool ok = true;
    for (size_t i = 0; ok && i < jail->covered.count; i++) {
        const char *path = jail->covered.items[i];
        if (!path_is_within(path, checkout.path))
            continue;
        write_pattern(path_below(path, checkout.path), &ignored);
        write_pattern(path_below(path, checkout.path), &attributes);
        buffer_add_byte(&ignored, '\n');
        buffer_add_text(&attributes, " filter=" JAIL_GIT_REFUSING_FILTER "\n");
        ok = skip_if_tracked(jail, &git, path);
    }
    ok = ok && (ignored.len == 0 || (append(copy, "info/exclude", &ignored, error) &&
                                     append(copy, "info/attributes", &attributes, error)));
    buffer_free(&ignored);
    buffer_free(&attributes);
    return ok;
}

bool plan_git_copy(struct jail *jail, const struct jail_order *order, const char *folder, struct error *error)
{
    struct run_folder *run = &jail->folder;
    struct file_path copies = run_folder_new_path(run), copy = file_path_join(copies.text, COPY_FOR_JAIL);
    run_folder_add(run, FACT_REPOSITORY, folder, copies.text);
    bool ok = tree_copy(folder, copy.text, leave_out_the_bulk, error) &&
              write_settings(order, copy.text, error) &&
              lend_objects(jail, folder, copies.text, copy.text, error);
    for (size_t i = 0; ok && i < run->facts.count; i++) {
        struct fact fact = run->facts.items[i];
        if (fact.kind == FACT_CHECKOUT && strcmp(git_common_folder(fact.detail).text, folder) == 0)
            ok = keep_covers_out(jail, folder, copy.text, fact, error);
    }
    layout_fix_folders_above(&jail->layout, folder);
    layout_add(&jail->layout, folder, ACCESS_WRITE, copy.text);
    return ok && tree_copy(copy.text, file_path_join(copies.text, COPY_AT_START).text, NULL, error);
}
