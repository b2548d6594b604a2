/* Asking the server about the keys that it stores, in a text. It waits for sources that are being read. */
#pragma once

#include "cli/command.h"

/* Gives their names, with commas; or NULL if there is none. */
MUST_USE bool stored_keys_find(const struct invocation *invocation, struct slice text, json_t **names,
                               struct error *error);
/* Copies the text with the sandbox's placeholder for each, or KEY_LEFT_OUT for one that it may not use. A
 * text with a part of a private key gives nothing. */
MUST_USE bool stored_keys_replace(const struct invocation *invocation, const char *sandbox, struct slice text,
                                  struct buffer *out, bool *has_key, struct error *error);
