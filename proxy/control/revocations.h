/*
 * A second record of revocations, beside a store that is not shared, so that neither a full disk nor an old
 * copy of the store undoes one. The file always has room for the next lines, taken beforehand.
 */
#pragma once

#include "keygate/control/changes.h"

/* Reads the file, and makes again each revocation that the store lacks. */
MUST_USE bool revocations_open(struct control *control, struct error *error);
void revocations_close(struct control *control);

/* Each adds a line. `credential` is NULL if the whole sandbox is revoked. */
void revocations_add_secret(struct control *control, const struct secret_record *record);
void revocations_add_sandbox(struct control *control, const struct sandbox *sandbox, const char *credential);
/* Writes those lines, after the store was asked to take the change. */
void revocations_save(struct control *control, bool is_stored);
