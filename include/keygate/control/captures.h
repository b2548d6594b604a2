/* The tokens that have been taken out of sandboxes' responses. Each is stored before its placeholder is given
 * out. */
#pragma once

#include "keygate/control/control.h"

/* Takes over the tokens in `found`, unless there is no memory. */
MUST_USE struct control_task *control_task_to_capture(struct sandbox *sandbox, struct list *found);
/* Erases those whose sandbox has ended, or has lost their credential. */
void captures_sweep(struct control *control);
/* For a run that has ended. Like the sweep, it spares them if the run has a name, or a request of its waits
 * for a person. */
void captures_end(struct control *control, struct sandbox *sandbox);
