/* The environment of a command that `keygate run` starts. */
#pragma once

#include "keygate/keys/credential.h"

/* Each item is NAME=VALUE. Zero it before use. */
struct variables {
    struct strings set;
    struct arena arena;
};

/* The variable's value, or NULL if it is not set. */
const char *variables_get(const struct variables *variables, struct slice name);
/* Removes the variable, if it is set. */
void variables_unset(struct variables *variables, struct slice name);
/* Sets the variable to a copy of the value. */
void variables_set(struct variables *variables, struct slice name, struct slice value);
/* Copies the few of this process's own that say nothing secret, such as the language and the terminal's type.
 */
void variables_inherit(struct variables *variables);
/* Lists this process's own that were not passed on, and look as if they hold a key. */
void variables_list_dropped_keys(const struct variables *variables, struct buffer *out);
