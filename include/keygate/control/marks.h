/* The trifecta's marks: whether a sandbox has read private data, and untrusted data. They are never lifted.
 */
#pragma once

#include "keygate/control/control.h"

/* When it is done, the marks are durable, and what they forbid has been cut on every node. Put METHOD URL in
 * its `text`. */
MUST_USE struct control_task *control_task_to_mark(struct sandbox *sandbox, unsigned marks);
/* Any thread may ask. NULL unless the sandbox has that mark. */
const struct mark *sandbox_mark(const struct sandbox *sandbox, unsigned exposure);
/*
 * In the transaction that adds a sandbox with an old home: gives it the marks of the one that last had the
 * home, or both if that is NULL. False if there is no memory.
 */
MUST_USE bool marks_inherit(struct store *store, struct sandbox *heir, const struct sandbox *earlier);
