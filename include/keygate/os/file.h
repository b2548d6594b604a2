/* Small files, read and written whole. Every error names the path and the cause. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/error.h"

#include <limits.h>
#include <sys/types.h>

struct file_path {
    char text[PATH_MAX];
};

/* `name` itself if it is absolute. A result that is too long is the empty path, which nothing opens. */
struct file_path file_path_join(const char *folder, const char *name);
/* The folder that holds `path`. */
struct file_path file_path_folder(const char *path);
/* Escapes what glob(3) would expand. */
void file_path_quote_glob(const char *path, struct buffer *out);

bool file_exists(const char *path);
bool file_is_regular(const char *path);
bool file_is_folder(const char *path);
/* Appends everything up to the end of the file; passing the buffer's cap is an error. */
MUST_USE bool file_read(const char *path, struct buffer *out, struct error *error);
/* As file_read(), from a descriptor. `name` is for the error. */
MUST_USE bool file_read_from(int fd, const char *name, struct buffer *out, struct error *error);
/* Writes all the bytes, in as many calls as that takes. False with errno set. */
MUST_USE bool file_write_all(int fd, struct slice bytes);
/*
 * Replaces the file's content, durably and all at once. A file that already has this content is left alone.
 */
MUST_USE bool file_replace(const char *path, struct slice content, mode_t mode, struct error *error);
/* A new file under an unused name beside `path`, for its owner alone. Returns its descriptor, or -1. */
MUST_USE int file_open_temporary(const char *path, struct file_path *temporary, struct error *error);
/* Removes a file. It is no error if there is none. */
MUST_USE bool file_remove(const char *path, struct error *error);
/* Makes a folder, and any missing parents. */
MUST_USE bool folder_make(const char *path, mode_t mode, struct error *error);
/* Makes the name of a new file durable. */
void folder_sync_for(const char *path);
