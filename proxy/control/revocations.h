/*
 * A second record of revocations, beside a store that is not shared, so that neither a full disk nor an old
 * copy of the store undoes one. The file always has room for the next lines, taken beforehand.
 */
#pragma once

#include "keygate/control/changes.h"
#include "keygate/store/tokens.h"

/* Reads the file, and repeats each revocation that the store lacks. */
MUST_USE bool revocations_open(struct control *control, struct error *error);
void revocations_close(struct control *control);

/* Prepares the line for a secret's revocation, which revocations_save() writes. */
void revocations_add_secret(struct control *control, const struct secret_record *record);
/* Prepares the line for a credential's withdrawal or, if `credential` is NULL, the sandbox's revocation. */
void revocations_add_sandbox(struct control *control, const struct sandbox *sandbox, const char *credential);
/* Prepares the line for a grant's revocation. */
void revocations_add_grant(struct control *control, const struct sandbox *sandbox, const struct grant *grant);
/* Prepares the line for an admin token's revocation. */
void revocations_add_token(struct control *control, const struct token_record *record);
/* Prepares the line for an owner's revocation, bar, or the lifting of one. */
void revocations_add_owner(struct control *control, const struct revoked_owner *owner);
/*
 * Writes the prepared lines. `is_stored` says whether the store took the change; if not, its error is
 * reworded to say that the file has it.
 */
void revocations_save(struct control *control, struct change *change, bool is_stored);
/*
 * Writes a pause that the store refused, or a resumption that it took. It is of `sandbox` or, if that is
 * NULL, of `credential`.
 */
void revocations_note_pause(struct control *control, struct change *change, const struct sandbox *sandbox,
                            const char *credential, bool paused, bool is_stored);
