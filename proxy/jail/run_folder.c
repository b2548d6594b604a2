#include "tree.h"

#include "keygate/base/encoding.h"
#include "keygate/jail/run_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each fact is its kind's letter, its path, a NUL, its detail and a NUL. */
#define FACTS "facts"

enum { ID_BYTES = 4 };

static bool take_lock(struct run_folder *folder)
{
    folder->lock = open(folder->path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder->lock >= 0 && flock(folder->lock, LOCK_EX | LOCK_NB) == 0;
}

bool run_folder_make(struct run_folder *folder, const char *runs, struct error *error)
{
    char chance[ID_BYTES], id[2 * ID_BYTES + 1] = "";
    if (getrandom(chance, sizeof chance, 0) != sizeof chance)
        return FAIL_ERRNO(error, "cannot make up a name");
    hex_encode((struct slice){ chance, sizeof chance }, id);
    folder->path = file_path_join(runs, id);
    return (mkdir(folder->path.text, S_IRWXU) == 0 && take_lock(folder)) ||
           FAIL_ERRNO(error, "cannot make %s", folder->path.text);
}

bool run_folder_adopt(struct run_folder *folder, const char *path)
{
    struct buffer text = { .cap = SIZE_MAX };
    folder->path = file_path_join("", path);
    if (!take_lock(folder))
        return false;
    struct slice rest = tree_read(path, FACTS, &text), kind, named, detail;
    while (slice_take(&rest, 1, &kind) && slice_take_until(&rest, '\0', &named) &&
           slice_take_until(&rest, '\0', &detail))
        run_folder_add(folder, (enum fact_kind)kind.ptr[0], named.ptr, detail.ptr);
    buffer_free(&text);
    return !folder->arena.failed && (folder->facts.count > 0 || !path_type(file_path_join(path, FACTS).text));
}

void run_folder_close(struct run_folder *folder)
{
    if (folder->lock > 0)
        close(folder->lock);
    arena_free(&folder->arena);
    *folder = (struct run_folder){ 0 };
}

void run_folder_remove(struct run_folder *folder)
{
    if (folder->lock > 0) {
        unlink(file_path_join(folder->path.text, FACTS).text);
        tree_remove(folder->path.text);
    }
    run_folder_close(folder);
}

struct file_path run_folder_new_path(struct run_folder *folder)
{
    char name[16];
    snprintf(name, sizeof name, "%u", folder->names_given++);
    return file_path_join(folder->path.text, name);
}

void run_folder_add(struct run_folder *folder, enum fact_kind kind, const char *path, const char *detail)
{
    struct arena *arena = &folder->arena;
    struct fact fact = { kind, arena_string(arena, slice_of(path)), arena_string(arena, slice_of(detail)) };
    ARENA_PUSH(arena, &folder->facts, fact);
}

void run_folder_know(struct run_folder *folder, const char *path)
{
    run_folder_add(folder, FACT_KNOWN, path, path_identify(AT_FDCWD, path).text);
}

bool run_folder_knows(const struct run_folder *folder, const char *path)
{
    const struct fact *known = run_folder_find(folder, FACT_KNOWN, path);
    return known && strcmp(known->detail, path_identify(AT_FDCWD, path).text) == 0;
}

const struct fact *run_folder_next(const struct run_folder *folder, const struct fact *last,
                                   enum fact_kind kind)
{
    for (size_t i = last ? (size_t)(last - folder->facts.items) + 1 : 0; i < folder->facts.count; i++) {
        if (folder->facts.items[i].kind == kind)
            return &folder->facts.items[i];
    }
    return NULL;
}

const struct fact *run_folder_find(const struct run_folder *folder, enum fact_kind kind, const char *path)
{
    FACTS_EACH(fact, folder, kind) {
        if (!path || strcmp(fact->path, path) == 0)
            return fact;
    }
    return NULL;
}

bool run_folder_lets_write(const struct run_folder *folder, const char *path)
{
    FACTS_EACH(root, folder, FACT_ROOT) {
        if (path_is_within(path, root->path))
            return true;
    }
    return false;
}

bool run_folder_save(const struct run_folder *folder, struct error *error)
{
    struct buffer text = { .cap = SIZE_MAX };
    for (size_t i = 0; i < folder->facts.count; i++) {
        const struct fact *fact = &folder->facts.items[i];
        buffer_printf(&text, "%c%s%c%s%c", fact->kind, fact->path, '\0', fact->detail, '\0');
    }
    bool ok = ((!text.failed && !folder->arena.failed) || FAIL(error, "out of memory")) &&
              (text.len == 0 ||
               file_replace(file_path_join(folder->path.text, FACTS).text, buffer_slice(&text), 0600, error));
    buffer_free(&text);
    return ok;
}

struct timespec run_folder_saved_at(const struct run_folder *folder)
{
    struct stat status = { 0 };
    stat(file_path_join(folder->path.text, FACTS).text, &status);
    return status.st_mtim;
}
