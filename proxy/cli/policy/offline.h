/* A policy that a command loads for itself, to ask it questions with no server and no store. */
#pragma once

#include "cli/command.h"

/*
 * Gives `state`, which must be zeroed, the policy's databases too. If there is no policy, it prints the
 * diagnostics. It frees them, and the state needs state_free() whatever the outcome.
 */
MUST_USE bool offline_adopt(struct state *state, struct policy *policy, struct diagnostics *diagnostics);
MUST_USE bool offline_load(struct state *state, const char *path);
