/* Asking the server whether a text holds a key that it stores. */
#pragma once

#include "command.h"

/* Gives the names of the stored keys that stand in the text, with commas; or NULL if none does. */
MUST_USE bool stored_keys_find(const struct invocation *invocation, struct slice text, bool waits_for_sources,
                               json_t **names, struct error *error);
