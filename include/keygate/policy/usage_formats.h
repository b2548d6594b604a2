#pragma once

#include "keygate/base/error.h"
#include "keygate/inspect/usage.h"

/* Reads the copy of conf/usage.ini that is built in. All memory comes from `arena`. */
MUST_USE bool usage_formats_load(struct usage_formats *formats, struct arena *arena, struct error *error);
