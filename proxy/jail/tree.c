#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static void open_folder(const char *folder)
{
    struct stat status;
    if (access(folder, R_OK | X_OK) != 0 && lstat(folder, &status) == 0 && S_ISDIR(status.st_mode))
        chmod(folder, (status.st_mode & ALLPERMS) | S_IRWXU);
}

static void list(struct listing *listing, struct arena *arena)
{
    DIR *folder = path_list(listing->folder);
    listing->is_closed = !folder;
    for (const struct dirent *each; folder && (each = readdir(folder));) {
        if (strcmp(each->d_name, ".") == 0 || strcmp(each->d_name, "..") == 0)
            continue;
        struct entry entry = { arena_string(arena, slice_of(each->d_name)), each->d_type, false };
        if (entry.type == DT_UNKNOWN)
            entry.type = (unsigned char)IFTODT(path_type(file_path_join(listing->folder, entry.name).text));
        ARENA_PUSH(arena, &listing->entries, entry);
    }
    if (folder)
        closedir(folder);
}

void tree_walk(const char *root, bool opens, tree_visitor *visit, void *context)
{
    struct arena arena = { 0 };
    struct {
        struct listing *items;
        size_t count;
    } queue = { 0 };
    if (path_type(root) == S_IFDIR)
        ARENA_PUSH(&arena, &queue, ((struct listing){ .folder = root }));
    for (size_t i = 0; i < queue.count; i++) {
        struct listing listing = queue.items[i];
        struct arena names = { 0 };
        if (opens)
            open_folder(listing.folder);
        list(&listing, &names);
        visit(context, &listing);
        for (size_t j = 0; j < listing.entries.count; j++) {
            const struct entry *entry = &listing.entries.items[j];
            if (entry->type != DT_DIR || entry->is_skipped)
                continue;
            struct file_path below = file_path_join(listing.folder, entry->name);
            if (below.text[0] && strlen(below.text) <= TREE_PATH_MAX)
                ARENA_PUSH(&arena, &queue,
                           ((struct listing){ .folder = arena_string(&arena, slice_of(below.text)),
                                              .depth = listing.depth + 1 }));
        }
        arena_free(&names);
    }
    arena_free(&arena);
}

struct entry *listing_find(const struct listing *listing, const char *name)
{
    for (size_t i = 0; i < listing->entries.count; i++) {
        if (strcmp(listing->entries.items[i].name, name) == 0)
            return &listing->entries.items[i];
    }
    return NULL;
}

void listing_skip_all(struct listing *listing)
{
    for (size_t i = 0; i < listing->entries.count; i++)
        listing->entries.items[i].is_skipped = true;
}

bool tree_copy_file(const char *from, const char *to)
{
    enum { PIECE = 1 << 30 };
    struct stat status;
    int source = open(from, O_RDONLY | O_NONBLOCK | O_CLOEXEC), target = -1;
    if (source >= 0 && fstat(source, &status) == 0)
        target =
            open(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, status.st_mode & ACCESSPERMS);
    ssize_t sent = target >= 0 ? 1 : -1;
    while (sent > 0)
        sent = sendfile(target, source, NULL, PIECE);
    bool ok = sent == 0 && futimens(target, (struct timespec[]){ status.st_atim, status.st_mtim }) == 0;
    int cause = errno;
    close(source);
    close(target);
    errno = cause;
    return ok;
}

struct copying {
    const char *from, *to;
    tree_visitor *filter;
    struct error *error;
    bool ok;
};

static bool copy_entry(const struct entry *entry, const char *from, const char *to)
{
    struct file_path target = { "" };
    if (entry->type == DT_LNK)
        return readlink(from, target.text, sizeof target.text - 1) > 0 && symlink(target.text, to) == 0;
    return entry->type == DT_DIR ? mkdir(to, ACCESSPERMS) == 0
                                 : entry->type != DT_REG || tree_copy_file(from, to);
}

/* A file may go meanwhile, as git's locks do. */
static void copy_listing(void *context, struct listing *listing)
{
    struct copying *copying = context;
    struct file_path folder = file_path_join(copying->to, path_below(listing->folder, copying->from));
    if (copying->filter)
        copying->filter(NULL, listing);
    if (copying->ok && listing->is_closed && path_type(listing->folder))
        copying->ok = FAIL(copying->error, "cannot list %s", listing->folder);
    for (size_t i = 0; copying->ok && i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        struct file_path from = file_path_join(listing->folder, entry->name);
        if (!entry->is_skipped &&
            !copy_entry(entry, from.text, file_path_join(folder.text, entry->name).text) && errno != ENOENT)
            copying->ok = FAIL_ERRNO(copying->error, "cannot copy %s", from.text);
    }
}

bool tree_copy(const char *from, const char *to, tree_visitor *filter, struct error *error)
{
    struct copying copying = { from, to, filter, error, folder_make(to, ACCESSPERMS, error) };
    tree_walk(from, false, copy_listing, &copying);
    return copying.ok;
}

struct removal {
    struct arena arena;
    struct strings folders;
};

static void remove_files(void *context, struct listing *listing)
{
    struct removal *removal = context;
    ARENA_PUSH(&removal->arena, &removal->folders, arena_string(&removal->arena, slice_of(listing->folder)));
    chmod(listing->folder, S_IRWXU);
    for (size_t i = 0; i < listing->entries.count; i++) {
        if (listing->entries.items[i].type != DT_DIR)
            unlink(file_path_join(listing->folder, listing->entries.items[i].name).text);
    }
}

void tree_remove(const char *path)
{
    struct removal removal = { 0 };
    if (unlink(path) != 0)
        tree_walk(path, true, remove_files, &removal);
    for (size_t i = removal.folders.count; i-- > 0;)
        rmdir(removal.folders.items[i]);
    arena_free(&removal.arena);
}

static void make_plain(void *context, struct listing *listing)
{
    (void)context;
    if (access(listing->folder, W_OK) != 0)
        chmod(listing->folder, S_IRWXU);
    for (size_t i = 0; i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        struct file_path path = file_path_join(listing->folder, entry->name);
        if (entry->type != DT_REG && entry->type != DT_DIR)
            unlink(path.text);
        else if (entry->type == DT_REG && access(path.text, R_OK) != 0)
            chmod(path.text, S_IRUSR | S_IWUSR);
    }
}

void tree_make_plain(const char *root)
{
    tree_walk(root, true, make_plain, NULL);
}

static bool file_differs(const char *one, const char *other)
{
    struct stat first = { 0 }, second = { 0 };
    if ((lstat(one, &first) == 0) != (lstat(other, &second) == 0) ||
        (first.st_mode & S_IFMT) != (second.st_mode & S_IFMT))
        return true;
    return S_ISREG(first.st_mode) &&
           (first.st_size != second.st_size || first.st_mtim.tv_sec != second.st_mtim.tv_sec ||
            first.st_mtim.tv_nsec != second.st_mtim.tv_nsec);
}

struct comparison {
    const char *one, *other;
    bool differs;
};

static void compare_listing(void *context, struct listing *listing)
{
    struct comparison *comparison = context;
    struct file_path folder = file_path_join(comparison->other, path_below(listing->folder, comparison->one));
    comparison->differs |= listing->is_closed;
    for (size_t i = 0; !comparison->differs && i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        comparison->differs =
            entry->type != DT_DIR && file_differs(file_path_join(listing->folder, entry->name).text,
                                                  file_path_join(folder.text, entry->name).text);
    }
    if (comparison->differs)
        listing_skip_all(listing);
}

bool tree_differs(const char *one, const char *other)
{
    struct comparison there = { one, other, file_differs(one, other) };
    tree_walk(one, false, compare_listing, &there);
    struct comparison back = { other, one, there.differs };
    tree_walk(other, false, compare_listing, &back);
    return back.differs;
}

bool tree_read_file(const char *path, bool follows, struct buffer *out)
{
    struct stat status;
    struct error ignored;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW));
    bool ok = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
              file_read_from(fd, path, out, &ignored);
    close(fd);
    return ok;
}

struct slice tree_read(const char *folder, const char *name, struct buffer *text)
{
    buffer_truncate(text, 0);
    if (!tree_read_file(file_path_join(folder, name).text, false, text))
        buffer_truncate(text, 0);
    return buffer_slice(text);
}

bool tree_write(const char *path, struct slice content, mode_t mode, struct error *error)
{
    tree_remove(path);
    if (!folder_make(file_path_folder(path).text, ACCESSPERMS, error))
        return false;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool ok = (fd >= 0 && file_write_all(fd, content)) || FAIL_ERRNO(error, "cannot write %s", path);
    close(fd);
    return ok;
}
