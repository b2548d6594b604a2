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

void layout_add(struct layout *layout, const char *path, enum access access, const char *source);
/* The mount that decides about a path, or NULL. */
const struct mount *layout_find(const struct layout *layout, const char *path);
/* Whether the jail sees the host's own file at this path; and whether it can also change it. */
bool layout_shows(const struct layout *layout, const char *path);
bool layout_lets_write(const struct layout *layout, const char *path);

/* Whether this jail could make the path lead elsewhere, by replacing a link. */
bool layout_can_redirect(const struct layout *layout, const char *path);
/* Whether an earlier one may have been started in this folder, or above it. */
bool layout_may_be_project(const struct layout *layout, const char *folder);
/* Whether the path takes a link in such a folder; and whether it leaves that folder by one. */
bool layout_takes_doubtful_link(const struct layout *layout, const char *path);
bool layout_may_be_misled(const struct layout *layout, const char *path);
/* Copies the links on the way to a path into the jail, so that it leads to the same place there. */
void layout_add_links(struct layout *layout, const char *path);
/*
 * Takes away access that the jail would have, to ACCESS_READ or ACCESS_HIDDEN; and says whether it had any.
 * The folders above are fixed in place too, or it could move one aside and put its own there.
 */
bool layout_restrict(struct layout *layout, const char *path, enum access access);
void layout_fix_folders_above(struct layout *layout, const char *path);

/* From `folder` if it is relative, and from the home folder if it starts with ~/. */
struct file_path layout_locate(const struct layout *layout, const char *folder, const char *path);
