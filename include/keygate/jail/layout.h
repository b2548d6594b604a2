/* Which files a jail sees, as a list of mounts. The deepest mount over a path decides, and then the latest.
 */
#pragma once

#include "keygate/jail/path.h"

#include "keygate/base/arena.h"

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_PRIVATE, /* empty and writable, and gone afterwards */
    ACCESS_HIDDEN,
    ACCESS_LINK, /* to its source, as /bin is to /usr/bin */
};

struct mount {
    const char *path;   /* absolute, with no link in it */
    const char *source; /* on the host, if that is another path; or NULL */
    enum access access;
};

struct layout {
    struct {
        struct mount *items;
        size_t count;
    } mounts;
    struct file_path home, work;
    struct arena arena;
};

/* Adds a mount. `source` is as in `struct mount`. */
void layout_add(struct layout *layout, const char *path, enum access access, const char *source);
/* The mount that decides about a path, or NULL. */
const struct mount *layout_find(const struct layout *layout, const char *path);
/* Whether the jail sees the host's own file at this path. */
bool layout_shows(const struct layout *layout, const char *path);
/* Whether the jail can change the host's own file at this path. */
bool layout_lets_write(const struct layout *layout, const char *path);

/* Whether this jail could make the path lead elsewhere, by replacing a link. */
bool layout_can_redirect(const struct layout *layout, const char *path);
/* Whether an earlier jail may have been started in this folder or above it, and so could write there. */
bool layout_may_be_project(const struct layout *layout, const char *folder);
/* Whether the path passes through a link in a folder that an earlier jail could write. */
bool layout_takes_doubtful_link(const struct layout *layout, const char *path);
/* Whether the path passes through a link that leads out of a folder that an earlier jail could write. */
bool layout_may_be_misled(const struct layout *layout, const char *path);
/* Copies the links on the way to a path into the jail, so that it leads to the same place there. */
void layout_add_links(struct layout *layout, const char *path);
/*
 * Takes away access that the jail would have, to ACCESS_READ or ACCESS_HIDDEN; and says whether it had any.
 * The folders above are fixed in place too, or it could move one aside and put its own there.
 */
bool layout_restrict(struct layout *layout, const char *path, enum access access);
/* Keeps the jail from renaming the folders above a path. */
void layout_fix_folders_above(struct layout *layout, const char *path);

/* Makes a path absolute: from `folder` if it is relative, and from the home folder if it starts with ~/. */
struct file_path layout_locate(const struct layout *layout, const char *folder, const char *path);
