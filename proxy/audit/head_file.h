/*
 * A stream cannot be read back, so the end of its chain is noted in a small file after each write. A process
 * that follows a killed one goes on from there, and not from the store's checkpoint, which is older.
 */
#pragma once

#include "keygate/audit/chain.h"

struct head_file {
    struct file_path path; /* or empty, for none */
    int fd;                /* -1 until it is opened */
};

/* Opens the file, and moves `head` on to what it holds, if that is newer and was saved with this key. */
void head_file_load(struct head_file *file, const struct hmac_key *key, struct checkpoint *head);
/* A failure is ignored, since it must not stop the log. */
void head_file_save(const struct head_file *file, const struct hmac_key *key, const struct checkpoint *head);
void head_file_close(struct head_file *file);
