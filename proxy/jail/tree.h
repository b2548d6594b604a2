/* Whole folders. Nothing here follows a link, since a jail may have made it. */
#pragma once

#include "keygate/jail/path.h"

#include "keygate/base/arena.h"

/* A walk enters no folder with a longer path, so that a few more names always fit. */
enum { TREE_PATH_MAX = 3400 };

struct entry {
    const char *name;
    unsigned char type; /* DT_REG and so on */
    bool is_skipped;    /* a visitor sets it, to stay out of a folder */
};

struct listing {
    const char *folder;
    unsigned depth;
    bool is_closed; /* it could not be listed */
    struct {
        struct entry *items;
        size_t count;
    } entries;
};

typedef void tree_visitor(void *context, struct listing *listing);

/* Visits each folder, level by level. With `opens`, it first gives the user back the rights to a closed one.
 */
void tree_walk(const char *root, bool opens, tree_visitor *visit, void *context);
/* NULL if there is none. */
struct entry *listing_find(const struct listing *listing, const char *name);
void listing_skip_all(struct listing *listing);

/* With its mode and time. False with errno set. */
MUST_USE bool tree_copy_file(const char *from, const char *to);
/* Copies files, folders and links. `filter` may be NULL, or skip any entry. */
MUST_USE bool tree_copy(const char *from, const char *to, tree_visitor *filter, struct error *error);
/* A folder or a file, as far as it can. */
void tree_remove(const char *path);
/* Deletes all but files and folders, and makes those readable. */
void tree_make_plain(const char *root);
/* By the names, sizes and times of files. Either may be a file, or be missing. */
bool tree_differs(const char *one, const char *other);

/* Whether it is a regular file, and fits. It never waits, whatever a jail puts in its place. */
MUST_USE bool tree_read_file(const char *path, bool follows, struct buffer *out);
/* Empty unless it is a regular file, and no link, within the buffer's cap. */
struct slice tree_read(const char *folder, const char *name, struct buffer *text);
/* Replaces whatever has that name, and does not wait for the disk. */
MUST_USE bool tree_write(const char *path, struct slice content, mode_t mode, struct error *error);
