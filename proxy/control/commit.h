/* The two ways in which a change reaches the store and the log. Both end a store_begin(). */
#pragma once

#include "keygate/control/changes.h"

/* What the log's `admin` line says. `credential` is for a change to one credential of one sandbox, or NULL.
 */
struct admin_action {
    const char *action, *target, *credential;
    const char *sandbox, *rule; /* of an item or a grant */
    const char *owner;
};

/* For a change that grants: it is committed only once its line is on disk. Put it in force afterwards. */
MUST_USE bool commit_permission(struct control *control, struct change *change,
                                struct admin_action admin_action);
/* For refusing what has yet to happen: it needs the store but not the log. Put it in force afterwards. */
MUST_USE bool commit_refusal(struct control *control, struct change *change,
                             struct admin_action admin_action);
/* For a change that takes away, and is in force already. False if it is not durable. */
MUST_USE bool commit_restriction(struct control *control, struct change *change,
                                 struct admin_action admin_action);
/* Corrects the error that it left, once the change is durable outside the store. */
void commit_note_kept(struct change *change);

/* change_sandbox_create(), for one that may take over the home of the last sandbox of its name, and so its
 * marks. */
MUST_USE bool create_sandbox(struct control *control, struct change *change,
                             const struct sandbox_record *wanted, bool inherits_marks);

/* Gives a sandbox a new record, in whichever of those two ways `restricts` says, and puts it in force. */
MUST_USE bool commit_sandbox(struct control *control, struct change *change, struct sandbox *sandbox,
                             const struct sandbox_record *record, const char *action, bool restricts);

/* Writes and syncs the line alone. If `already_done`, a line that cannot be written is kept for later. */
MUST_USE bool log_admin_action(struct control *control, const char *actor, struct admin_action admin_action,
                               bool already_done, struct error *error);

/* Fails unless the name is that of a stored secret or of a credential in the policy. */
MUST_USE bool require_credential(const struct control *control, struct change *change, const char *name);
