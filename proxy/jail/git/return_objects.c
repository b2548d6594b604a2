/* Objects come back as they do in a fetch: git works out each one's name from its content. */
#include "return.h"

#include "keygate/base/encoding.h"
#include "keygate/jail/process.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct import {
    const struct git_return *back;
    struct buffer loose; /* their names, a line each */
    bool ok;
};

/* In a partial clone, a pack from the remote may refer to objects that are not here. */
static bool import_pack(const struct git_return *back, const char *path)
{
    struct buffer marker = { 0 };
    buffer_printf(&marker, "%.*spromisor", (int)(strlen(path) - strlen("pack")), path);
    bool is_promised = path_type(buffer_string(&marker)) != 0;
    int pack = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = (pack >= 0 || FAIL_ERRNO(back->error, "cannot read %s", path)) &&
              git_run_on(&back->user, pack, -1,
                         GIT_WORDS("index-pack", "--stdin", is_promised ? "--promisor" : NULL));
    close(pack);
    buffer_free(&marker);
    return ok;
}

static void import_listing(void *context, struct listing *listing)
{
    struct import *import = context;
    const char *folder = path_name(listing->folder);
    for (size_t i = 0; import->ok && listing->depth == 1 && i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        size_t len = import->loose.len;
        buffer_printf(&import->loose, "%s%s", folder, entry->name);
        if (entry->type == DT_REG && strlen(folder) == 2 &&
            git_is_id(slice_from(buffer_slice(&import->loose), len)))
            buffer_add_byte(&import->loose, '\n');
        else
            buffer_truncate(&import->loose, len);
        if (entry->type == DT_REG && strcmp(folder, "pack") == 0 && entry->name[0] != '.' &&
            slice_ends_with(slice_of(entry->name), SLICE(".pack")))
            import->ok = import_pack(import->back, file_path_join(listing->folder, entry->name).text);
    }
}

static bool import_loose(const struct git_return *back, const char *objects, struct slice names)
{
    struct file_path path = file_path_join(back->copies, "loose.pack");
    struct git source = back->start;
    source.objects = objects;
    int list = process_file_holding(names),
        pack = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok =
        ((list >= 0 && pack >= 0) || FAIL_ERRNO(back->error, "cannot write %s", path.text)) &&
        git_run_on(&source, list, pack, GIT_WORDS("pack-objects", "--stdout", "--quiet", "--window=0")) &&
        import_pack(back, path.text);
    close(list);
    close(pack);
    return ok;
}

static bool is_named_by_content(const char *path)
{
    char piece[64 * 1024], digest[EVP_MAX_MD_SIZE], hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    unsigned len = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool ok = fd >= 0 && hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (ssize_t got; ok && (got = read(fd, piece, sizeof piece)) > 0;)
        ok = EVP_DigestUpdate(hash, piece, (size_t)got);
    if (ok && EVP_DigestFinal_ex(hash, (unsigned char *)digest, &len))
        hex_encode((struct slice){ digest, len }, hex);
    EVP_MD_CTX_free(hash);
    close(fd);
    return strcmp(hex, path_name(path)) == 0;
}

static void import_large_files(void *context, struct listing *listing)
{
    struct import *import = context;
    const struct git_return *back = import->back;
    struct file_path folder =
        file_path_join(back->user.folder, path_below(listing->folder, back->jail.folder));
    struct file_path temporary = file_path_join(folder.text, "incoming");
    for (size_t i = 0; import->ok && listing->depth == 2 && i < listing->entries.count; i++) {
        const struct entry *entry = &listing->entries.items[i];
        struct file_path from = file_path_join(listing->folder, entry->name),
                         to = file_path_join(folder.text, entry->name);
        if (entry->type == DT_REG && !path_type(to.text) && is_named_by_content(from.text))
            import->ok =
                folder_make(folder.text, ACCESSPERMS, back->error) &&
                ((tree_copy_file(from.text, temporary.text) && rename(temporary.text, to.text) == 0) ||
                 FAIL_ERRNO(back->error, "cannot write %s", to.text));
    }
}

/* After a fetch with --depth. History may not be made to end at a commit that the user had already. */
static bool return_shallow_ends(const struct git_return *back)
{
    struct buffer jails = { 0 }, users = { 0 }, found = { 0 };
    struct slice ends = tree_read(back->jail.folder, "shallow", &jails);
    size_t had = tree_read(back->user.folder, "shallow", &users).len;
    bool ok = ends.len == 0 || GIT(&back->start, ends, &found, "cat-file", "--batch-check");
    for (struct slice rest = buffer_slice(&found); rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n'), id = slice_next(&line, ' ');
        if (git_is_id(id) && slice_equal(line, SLICE("missing")) &&
            slice_find(buffer_slice(&users), id) == users.len)
            buffer_printf(&users, "%.*s\n", SLICE_ARG(id));
    }
    ok = ok && (users.len == had || file_replace(file_path_join(back->user.folder, "shallow").text,
                                                 buffer_slice(&users), 0644, back->error));
    buffer_free(&jails);
    buffer_free(&users);
    buffer_free(&found);
    return ok;
}

bool git_return_objects(const struct git_return *back)
{
    struct file_path objects = file_path_join(back->jail.folder, "objects");
    struct import import = { back, { .cap = SIZE_MAX }, return_shallow_ends(back) };
    tree_walk(objects.text, false, import_listing, &import);
    import.ok =
        import.ok && (import.loose.len == 0 || import_loose(back, objects.text, buffer_slice(&import.loose)));
    tree_walk(file_path_join(back->jail.folder, "lfs/objects").text, false, import_large_files, &import);
    buffer_free(&import.loose);
    return import.ok;
}

bool git_check_whole(const struct git_return *back, struct slice commits)
{
    return commits.len == 0 || GIT(&back->user, commits, NULL, "rev-list", "--objects", "--quiet",
                                   "--exclude-promisor-objects", "--stdin", "--not", "--all");
}
