/* Choosing a run's profile by its working folder. */
#pragma once

#include "keygate/base/error.h"

#include <jansson.h>

/*
 * `folders` has each profile's patterns. Gives the profile that names the working folder, or else the nearest
 * folder above it; or NULL. It fails if two name the same.
 */
MUST_USE bool run_profile_choose(json_t *folders, const char **profile, struct error *error);
