/* The variables that send a sandbox's tools through keygate and make them trust its CA. */
#pragma once

#include "keygate/base/compiler.h"

struct variable {
    const char *name;
    enum { VARIABLE_PROXY_URL, VARIABLE_BUNDLE_PATH, VARIABLE_WGETRC_PATH, VARIABLE_FIXED } kind;
    const char *value; /* FIXED */
};

/* Ends with a zeroed variable. */
extern const struct variable environment_variables[];

/* Whether a credential may not use this name. */
bool environment_is_reserved(const char *name);
