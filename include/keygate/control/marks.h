/* The trifecta's marks: whether a sandbox has read private data, and untrusted data. They are never lifted.
 */
#pragma once

#include "keygate/control/control.h"

/*
 * A task that gives the sandbox these marks. When it is done they are stored, and what they forbid has been
 * cut on every node. The caller puts METHOD URL in its `text`.
 */
MUST_USE struct control_task *control_task_to_mark(struct sandbox *sandbox, unsigned marks);
/* What earned the sandbox this mark, or NULL if it does not have it. Any thread may ask. */
const struct mark *sandbox_mark(const struct sandbox *sandbox, unsigned exposure);
/*
 * Gives `heir` the marks of `earlier`, whose home it takes over, or both marks if `earlier` is NULL. Call it
 * in the transaction that adds `heir`. False without memory.
 */
MUST_USE bool marks_inherit(struct store *store, struct sandbox *heir, const struct sandbox *earlier);
