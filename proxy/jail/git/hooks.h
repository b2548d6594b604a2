/*
 * Hooks that lie in a checkout, as husky's do. They are files of the project, so the jail can write them.
 * Once one has changed, the user's git is pointed at a copy from the start, until the user has read the
 * change.
 */
#pragma once

#include "keygate/jail/ending.h"
#include "keygate/jail/layout.h"

/* `own_setting` is the repository's own core.hooksPath, or NULL. */
MUST_USE bool git_hooks_save(struct run_folder *run, const struct layout *layout, const char *hooks,
                             const char *git_folder, const char *own_setting, struct error *error);
/* `report` may be NULL. */
void git_hooks_hold_changed(const struct run_folder *run, struct report *report);
