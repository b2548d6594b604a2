/* Where finished lines go: a file that may be rotated, filled or removed at any time, or standard output. */
#pragma once

#include "keygate/audit/chain.h"

struct sink {
    struct file_path path; /* empty for a stream */
    int fd;                /* -1 while the file cannot be opened */
    dev_t device;
    ino_t inode;
    off_t size;   /* -1 if it is not a regular file */
    bool torn;    /* a stream was left in the middle of a line */
    bool stalled; /* a stream stopped taking bytes */
};

/* Follows a rotation. `*follows_rotation` says that the file is empty and that its predecessor was kept. */
MUST_USE bool sink_prepare(struct sink *sink, bool *follows_rotation, struct error *error);
/* All of the lines, or none where the file allows it. */
MUST_USE bool sink_write(struct sink *sink, struct slice lines, struct error *error);
/* Moves `head` on to the newest line on disk, if that is newer. For after the first sink_prepare(). */
void sink_recover_head(const struct sink *sink, const struct digest *key, struct checkpoint *head);
void sink_close(struct sink *sink);
