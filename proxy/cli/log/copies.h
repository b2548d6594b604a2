/* Reads the files and folders of --file. Their lines may be of many nodes, in any order, and repeated. */
#pragma once

#include "cli/command.h"

#include "keygate/audit/copied_line.h"

struct copies_reading {
    const struct log_range *wanted; /* most lines outside it are left out; NULL for every line */
    struct arena *arena;            /* keeps the name of each line's file */
    void (*visit)(void *context, const struct copied_line *copied);
    void *context;
};

/* Whether --file names a folder, or is given more than once. */
bool copies_are_many(const struct invocation *invocation);
/* A file with no log line at all is an error, or in a folder a warning. */
MUST_USE bool copies_read(const struct invocation *invocation, const struct copies_reading *reading,
                          struct error *error);
/* Appends a number so that bytes sort as numbers do. */
void copies_add_sortable(struct buffer *key, uint64_t number);
/* Appends what a repeat of this line has too, even one that a collector has written anew, or a forgery. */
void copies_add_identity(struct buffer *identity, const struct copied_line *copied);
