/* The ways in which a change reaches the store and the log. Each commit_ function ends a store_begin(). */
#pragma once

#include "keygate/control/changes.h"

/* What the log's `admin` line says. `credential` is for a change to one credential of one sandbox, or NULL.
 */
struct admin_action {
    const char *action, *target, *credential;
    const char *sandbox, *rule; /* of an item or a grant */
    const char *owner, *detail;
};

/* Commits a change that allows something, but only once its line is on disk. Put it in force afterwards. */
MUST_USE bool commit_permission(struct control *control, struct change *change,
                                struct admin_action admin_action);
/*
 * Commits the refusal of something that has yet to happen, even if the log fails. Put it in force afterwards.
 */
MUST_USE bool commit_refusal(struct control *control, struct change *change,
                             struct admin_action admin_action);
/*
 * Logs and commits a change that takes something away, and is in force already. False if it is not durable.
 */
MUST_USE bool commit_restriction(struct control *control, struct change *change,
                                 struct admin_action admin_action);
/* Rewords the error of commit_restriction(), once the `revocations` file has made the change durable. */
void commit_note_kept(struct change *change);

/*
 * As change_sandbox_create(). With `inherits_marks`, the sandbox takes over the home of the last one of its
 * name, and so its marks.
 */
MUST_USE bool create_sandbox(struct control *control, struct change *change,
                             const struct sandbox_record *wanted, bool inherits_marks);

/*
 * Gives a sandbox a new record and puts it in force: by commit_restriction() if `restricts`, or else by
 * commit_permission().
 */
MUST_USE bool commit_sandbox(struct control *control, struct change *change, struct sandbox *sandbox,
                             const struct sandbox_record *record, const char *action, bool restricts);

/*
 * Writes and syncs an `admin` line, and commits nothing. If `already_done`, a line that cannot be written is
 * kept for later.
 */
MUST_USE bool log_admin_action(struct control *control, const char *actor, struct admin_action admin_action,
                               bool already_done, struct error *error);

/* Fails unless the name is that of a stored secret or of a credential in the policy. */
MUST_USE bool require_credential(const struct control *control, struct change *change, const char *name);
