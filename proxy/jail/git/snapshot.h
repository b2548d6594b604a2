/* The tracked files of the working folder as they were at the start, kept as a tree that no ref leads to. */
#pragma once

#include "keygate/jail/ending.h"

/* After the repository has been copied. */
MUST_USE bool git_snapshot_take(struct run_folder *run, const struct fact *checkout, struct error *error);
/* Notes the command that brings them back, if any has changed. */
void git_snapshot_offer(const struct run_folder *run, struct report *report);
