#include "keygate/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_path file_path_join(const char *folder, const char *name)
{
    struct file_path path;
    if (name[0] == '/')
        folder = "";
    const char *slash = folder[0] == '\0' || slice_ends_with(slice_of(folder), SLICE("/")) ? "" : "/";
    if ((size_t)snprintf(path.text, sizeof path.text, "%s%s%s", folder, slash, name) >= sizeof path.text)
        path.text[0] = '\0';
    return path;
}

struct file_path file_path_folder(const char *path)
{
    struct file_path folder = { "." };
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(folder.text, sizeof folder.text, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    return folder;
}

void file_path_quote_glob(const char *path, struct buffer *out)
{
    for (; *path; path++) {
        if (ascii_is_one_of(*path, "*?[\\"))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, *path);
    }
}

bool file_is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool file_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool file_read_from(int fd, const char *name, struct buffer *out, struct error *error)
{
    char block[16 * 1024];
    ssize_t got;
    do {
        got = read(fd, block, sizeof block);
        buffer_add(out, (struct slice){ block, got > 0 ? (size_t)got : 0 });
    } while (!out->failed && (got > 0 || (got < 0 && errno == EINTR)));
    explicit_bzero(block, sizeof block);
    if (got < 0 || (out->failed && !out->is_over_cap))
        return FAIL_ERRNO(error, "cannot read %s", name);
    return !out->failed || FAIL(error, "%s is too large", name);
}

bool file_read(const char *path, struct buffer *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    bool ok = file_read_from(fd, path, out, error);
    close(fd);
    return ok;
}

bool file_write_all(int fd, struct slice bytes)
{
    while (bytes.len > 0) {
        ssize_t written = write(fd, bytes.ptr, bytes.len);
        if (written < 0 && errno != EINTR)
            return false;
        bytes = slice_from(bytes, written > 0 ? (size_t)written : 0);
    }
    return true;
}

static bool has_content(const char *path, struct slice content)
{
    struct buffer old = { .sensitive = true };
    struct error ignored;
    bool same = file_read(path, &old, &ignored) && slice_equal(buffer_slice(&old), content);
    buffer_free(&old);
    return same;
}

int file_open_temporary(const char *path, struct file_path *temporary, struct error *error)
{
    *temporary = file_path_join(file_path_folder(path).text, ".draft-XXXXXX");
    int fd = mkostemp(temporary->text, O_CLOEXEC);
    if (fd < 0)
        error_format_errno(error, "cannot write %s", path);
    return fd;
}

bool file_replace(const char *path, struct slice content, mode_t mode, struct error *error)
{
    if (has_content(path, content))
        return true;
    struct file_path temporary;
    int fd = file_open_temporary(path, &temporary, error);
    if (fd < 0)
        return false;
    bool ok = fchmod(fd, mode) == 0 && file_write_all(fd, content) && fsync(fd) == 0 &&
              rename(temporary.text, path) == 0;
    if (ok) {
        folder_sync_for(path);
    } else {
        error_format_errno(error, "cannot write %s", path);
        unlink(temporary.text);
    }
    close(fd);
    return ok;
}

bool file_remove(const char *path, struct error *error)
{
    return !file_exists(path) || unlink(path) == 0 || FAIL_ERRNO(error, "cannot remove %s", path);
}

/* A confined server has no chmod(). */
static bool set_mode(const char *folder, mode_t mode)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool ok = fd >= 0 && fchmod(fd, mode) == 0;
    if (fd >= 0)
        close(fd);
    return ok;
}

bool folder_make(const char *path, mode_t mode, struct error *error)
{
    struct file_path partial = file_path_join("", path);
    for (char *slash = partial.text; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(partial.text, 0755); /* a failure shows below */
        *slash = '/';
    }
    if (mkdir(path, mode) == 0 ? !set_mode(path, mode) : errno != EEXIST)
        return FAIL_ERRNO(error, "cannot make the folder %s", path);
    return true;
}

void folder_sync_for(const char *path)
{
    int fd = open(file_path_folder(path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}
