/* Backing up and restoring a home's store. Neither goes through a server. */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/store/backup.h"

/* Writes a backup to `path`, which must not exist. A server may be running. */
MUST_USE bool backup_make(const struct store_place *place, const char *path, struct backup_summary *summary,
                          struct error *error);

/*
 * For the holder of the home's lock. `key_path` is the file of the master key that opens the backup, or NULL
 * for the store's own. It returns once every node has what was restored.
 */
MUST_USE bool backup_restore(const struct store_place *place, struct change *change, const char *path,
                             const char *key_path, struct backup_summary *summary);
