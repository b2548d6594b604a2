/* Paths on the host, whatever a jail sees of them. */
#pragma once

#include "keygate/os/file.h"

#include <dirent.h>

/* Whether `path` is `folder`, or is below it. */
bool path_is_within(const char *path, const char *folder);
/* The absolute path with no links in it. False if it does not exist. */
MUST_USE bool path_resolve(const char *path, struct file_path *real);
/* The last segment of the path. */
const char *path_name(const char *path);
/* Renames it to PATH.LABEL-RANDOM, a name that nothing can have taken beforehand. False with errno set. */
MUST_USE bool path_move_aside(const char *path, const char *label);
/* opendir(), except that it fails too for a folder whose entries could be named but not looked at. */
DIR *path_list(const char *folder);
/* What follows `folder` in a path that is within it, or "." if nothing does. */
const char *path_below(const char *path, const char *folder);
/* S_IFREG and so on, of a link itself; 0 if there is nothing. */
mode_t path_type(const char *path);

struct path_identity {
    char text[80];
};

/* Tells a file from any other, even one that later gets its name and its inode's number. Empty if there is
 * none. */
struct path_identity path_identify(int folder, const char *path);
