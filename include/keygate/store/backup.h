/* A backup is a store in one SQLite file, with its values still encrypted. */
#pragma once

#include "keygate/store/authorities.h"

/* What was copied. */
struct backup_summary {
    uint64_t secrets, sandboxes;
};

/*
 * Writes a copy of the store, as of one moment, to `path`. `own` is the home's CA, for a store that has none;
 * or NULL.
 */
MUST_USE bool store_backup(struct store *store, const char *path, const struct authority_record *own,
                           struct backup_summary *summary, struct error *error);

struct restore_order {
    const char *path;
    const struct digest *backup_key, *master_key; /* that open the backup, and the store */
};

/* Adds what the store lacks, and undoes nothing in it. A shared store must be locked. */
MUST_USE bool store_restore(struct store *store, const struct restore_order *order,
                            struct backup_summary *summary, struct error *error);
