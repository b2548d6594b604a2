/*
 * A second record of revocations, beside a store that is not shared, so that neither a full disk nor an old
 * copy of the store undoes one. The file always has room for the next lines, taken beforehand.
 */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/store/tokens.h"

/* Reads the file, and makes again each revocation that the store lacks. */
MUST_USE bool revocations_open(struct control *control, struct error *error);
void revocations_close(struct control *control);

/* Each adds a line. `credential` is NULL if the whole sandbox is revoked. */
void revocations_add_secret(struct control *control, const struct secret_record *record);
void revocations_add_sandbox(struct control *control, const struct sandbox *sandbox, const char *credential);
void revocations_add_grant(struct control *control, const struct sandbox *sandbox, const struct grant *grant);
void revocations_add_token(struct control *control, const struct token_record *record);
/* Writes those lines, after the store was asked to take the change. If it did not, the error then says
 * that they were written. */
void revocations_save(struct control *control, struct change *change, bool is_stored);
/* Writes a pause that the store refused, or a resumption that it took. Without `sandbox`, it is
 * `credential`'s. */
void revocations_note_pause(struct control *control, struct change *change, const struct sandbox *sandbox,
                            const char *credential, bool paused, bool is_stored);
