/* Where finished lines go: a file that may be rotated, filled or removed at any time, or standard output. */
#pragma once

#include "keygate/audit/chain.h"

struct sink {
    struct file_path path; /* empty for a stream */
    int fd;                /* -1 while the file cannot be opened */
    bool group_reads;      /* each file is made readable by its group as it is opened */
    dev_t device;
    ino_t inode;
    off_t size;         /* -1 if it is not a regular file */
    uint64_t openings;  /* rises each time that the file is opened */
    bool moved;         /* the last line was written to a file that is now elsewhere */
    struct buffer torn; /* the rest of a line that a stream has begun */
    bool stalled;       /* a stream stopped taking bytes */
};

/*
 * Appends what another process has added to the open file since the last write, and counts it as written.
 * False if the file has shrunk, or cannot be read.
 */
MUST_USE bool sink_read_added(struct sink *sink, struct buffer *added);
/* Follows a rotation. */
MUST_USE bool sink_prepare(struct sink *sink, struct error *error);
/* A file takes all of the lines or none. A stream that fails may have taken the first `*taken` bytes, in
 * whole lines. */
MUST_USE bool sink_write(struct sink *sink, struct slice lines, size_t *taken, struct error *error);

/* The rest are for after sink_prepare(). This moves `head` on to the newest line on disk, if that is newer.
 */
MUST_USE bool sink_recover_head(const struct sink *sink, const struct digest *key, struct checkpoint *head);
/* The whole lines at the end of a file. They borrow from `tail`. */
struct slice sink_last_lines(const struct sink *sink, struct buffer *tail);
/* Whether the file is empty because the one that ends at `head` was put aside, and not wiped. */
bool sink_follows_rotation(const struct sink *sink, const struct digest *key, const struct checkpoint *head);
void sink_close(struct sink *sink);
