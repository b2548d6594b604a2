/* The GIT_CONFIG_* variables that make plain git, SSH remotes included, log in over HTTPS with a placeholder.
 */
#pragma once

#include "keygate/keys/credential.h"

#include <jansson.h>

/* Adds to whatever settings `variables` has from earlier calls. `placeholder` is NULL if the sandbox has no
 * key. */
void git_config_add(json_t *variables, const struct credential *credential, const char *placeholder);
