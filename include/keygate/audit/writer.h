/* The writing end of the audit log. Any thread may use it. */
#pragma once

#include "keygate/audit/chain.h"

struct audit;

/*
 * `path` names a file, or is NULL to write to `stream_fd`. The chain goes on from `checkpoint`, or from the
 * log's own last line if that is newer. A log that cannot be written yet is no error: each write tries again.
 */
MUST_USE struct audit *audit_open(const char *path, int stream_fd, const struct digest *key,
                                  const struct checkpoint *checkpoint);
/*
 * Says whether other processes write the log too. While they do, each write is made under the lock of the
 * roster, after reading what they have added.
 */
void audit_share(struct audit *audit, bool is_shared);
/* Closes the log, and frees the writer. */
void audit_close(struct audit *audit);

/*
 * Chains and writes two piles of lines. `permits` are for things that will happen only if this succeeds, so
 * on failure they are dropped. `reports` tell what has happened already, so they are kept, up to 4 MiB, until
 * the log can be written again. An alarm then counts any that were lost.
 */
MUST_USE bool audit_write(struct audit *audit, struct slice permits, struct slice reports,
                          struct error *error);

/* Lines for audit_write_batch(). `is_short` says that some others could not be queued. */
struct audit_batch {
    struct slice earlier, permits, reports;
    bool is_short;
};
/* As audit_write(), with the batch's `earlier` reports written before its permits. */
MUST_USE bool audit_write_batch(struct audit *audit, struct audit_batch batch, struct error *error);

/* Keeps a report for the next audit_write(), in room that traffic cannot fill. */
void audit_keep(struct audit *audit, struct slice report);
/* Sets whether the files that are opened from now on are made readable by their group. */
void audit_let_group_read(struct audit *audit, bool may);
/* Before the first write: names the file that keeps the end of the chain, if the log is a stream. */
void audit_set_head_file(struct audit *audit, const char *path);
/* Says that the lines so far are in a file of another name, so that an empty log is no sign of a wipe. */
void audit_note_new_path(struct audit *audit);

/*
 * Appends the newest lines that follow number `after`: at most `limit`, and only those that are still in
 * memory, which holds 1 MiB at most. Gives the number of the last line written.
 */
uint64_t audit_recent(struct audit *audit, uint64_t after, size_t limit, struct buffer *out);

/* False, with the cause, from a failed write until one succeeds. */
MUST_USE bool audit_is_healthy(struct audit *audit, struct error *error);

/* Puts all that was written on disk, and gives its last line. */
MUST_USE bool audit_sync(struct audit *audit, struct checkpoint *synced, struct error *error);
