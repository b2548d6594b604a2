/* Finding the repositories, sockets and key files in the jail's folders. */
#include "jail/git/git.h"

#include "keygate/jail/jail.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* A folder that can be written is searched whole. One that can only be read may be a large data set. */
enum { READ_ONLY_ENTRIES_MAX = 200000, SOCKETS_MAX = 256 };

/* Trying it as a datagram socket makes no connection that a server would notice. */
static bool is_stale(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool stale = fd >= 0 && slice_to_string(slice_of(path), address.sun_path, sizeof address.sun_path) &&
                 connect(fd, (struct sockaddr *)&address, sizeof address) != 0 && errno == ECONNREFUSED;
    if (fd >= 0)
        close(fd);
    return stale;
}

/* Read-only access does not stop a connection. One that was named with --ro or --rw is meant to be reached.
 */
static void hide_socket(struct layout *layout, const char *path)
{
    struct file_path real;
    struct stat status;
    if (path_resolve(path, &real) && layout_shows(layout, real.text) && stat(real.text, &status) == 0 &&
        S_ISSOCK(status.st_mode) && strcmp(layout_find(layout, real.text)->path, real.text) != 0 &&
        !is_stale(real.text))
        layout_add(layout, real.text, ACCESS_HIDDEN, NULL);
}

/* A socket's path is what follows the seventh column, and may have spaces. */
void plan_sockets(struct jail *jail)
{
    enum { COLUMNS = 7 };
    struct buffer table = { .cap = SIZE_MAX };
    struct error error;
    if (!file_read("/proc/net/unix", &table, &error))
        buffer_printf(&jail->report.warnings,
                      "%s, so sockets in the jail's folders may be within its reach\n", error.text);
    for (struct slice rest = buffer_slice(&table); rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n');
        struct file_path path;
        for (int column = 0; column < COLUMNS; column++, line = slice_trim(line))
            slice_next(&line, ' ');
        if (line.len > 0 && line.ptr[0] != '@' && slice_to_string(line, path.text, sizeof path.text))
            hide_socket(&jail->layout, path.text);
    }
    buffer_free(&table);
}

struct survey {
    struct jail *jail;
    const char *root;
    bool is_writable;
    size_t entries, sockets;
    struct strings git_folders;
};

static void remember(struct jail *jail, struct strings *list, const char *path)
{
    ARENA_PUSH(&jail->layout.arena, list, arena_string(&jail->layout.arena, slice_of(path)));
}

static void note_key_file(struct jail *jail, const char *path, struct key_file_found found)
{
    struct file_path real;
    if (!path_resolve(path, &real) || path_type(real.text) != S_IFREG)
        return;
    found.path = arena_string(&jail->layout.arena, slice_of(real.text));
    ARENA_PUSH(&jail->layout.arena, &jail->key_files, found);
}

/* Within a git folder, only those of its submodules matter. */
static bool visit_git(struct survey *survey, struct listing *listing)
{
    struct jail *jail = survey->jail;
    bool is_inside = false;
    for (size_t i = 0; i < survey->git_folders.count; i++)
        is_inside |= path_is_within(listing->folder, survey->git_folders.items[i]);
    if (git_is_folder(listing))
        note_key_file(jail, file_path_join(listing->folder, "config.worktree").text,
                      (struct key_file_found){ .kind = KEY_FILE_GIT });
    if (!git_is_folder(listing) || (is_inside && !listing_find(listing, "objects")))
        return is_inside;
    remember(jail, &survey->git_folders, listing->folder);
    if (survey->is_writable)
        remember(jail, &jail->git_folders, listing->folder);
    note_key_file(jail, file_path_join(listing->folder, "config").text,
                  (struct key_file_found){ .kind = KEY_FILE_GIT });
    for (size_t i = 0; i < listing->entries.count; i++) {
        struct entry *entry = &listing->entries.items[i];
        entry->is_skipped = strcmp(entry->name, "modules") != 0 && strcmp(entry->name, "worktrees") != 0;
    }
    return true;
}

/* A jail could give itself back the right to a closed folder, and find there what was never searched. */
static void hide_if_within_reach(struct jail *jail, const char *folder)
{
    struct stat status;
    if (lstat(folder, &status) != 0 || (status.st_uid != geteuid() && access(folder, X_OK) != 0))
        return;
    layout_restrict(&jail->layout, folder, ACCESS_HIDDEN);
    report_warning(&jail->report, "cannot list %s, so it is hidden", folder);
}

static void visit(void *context, struct listing *listing)
{
    struct survey *survey = context;
    struct jail *jail = survey->jail;
    struct layout *layout = &jail->layout;
    survey->entries += listing->entries.count;
    if (!(survey->is_writable ? layout_lets_write : layout_shows)(layout, listing->folder) ||
        (!survey->is_writable && listing->depth > 0 && survey->entries > READ_ONLY_ENTRIES_MAX)) {
        listing_skip_all(listing);
        return;
    }
    if (listing->is_closed && survey->is_writable)
        hide_if_within_reach(jail, listing->folder);
    if (visit_git(survey, listing))
        return;
    bool has_packages = usual_folder_use(path_below(listing->folder, survey->root)) == FOLDER_OF_PACKAGES;
    for (size_t i = 0; i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        struct key_file_found found = { 0 };
        if (survey->is_writable && strcmp(entry->name, ".git") == 0)
            remember(jail, &jail->checkouts, listing->folder);
        else if (entry->type == DT_SOCK && survey->sockets++ < SOCKETS_MAX)
            hide_socket(layout, file_path_join(listing->folder, entry->name).text);
        else if (!has_packages &&
                 (found.kind = usual_key_file(listing->folder, entry->name, &found.is_by_folder)))
            note_key_file(jail, file_path_join(listing->folder, entry->name).text, found);
    }
}

void plan_survey(struct jail *jail, const char *folder)
{
    struct survey survey = { .jail = jail,
                             .root = folder,
                             .is_writable = layout_lets_write(&jail->layout, folder) };
    if (survey.is_writable && path_type(folder) == S_IFDIR)
        run_folder_add(&jail->folder, FACT_ROOT, folder, "");
    tree_walk(folder, false, visit, &survey);
    if (!survey.is_writable && survey.entries > READ_ONLY_ENTRIES_MAX)
        report_warning(&jail->report,
                       "%s is too large to search whole, so keys in its deeper files may be in view", folder);
}
