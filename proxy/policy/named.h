/* Finding a policy's sections by name. */
#pragma once

#include "keygate/policy/policy.h"

/* A named section in the policy's table of that kind. */
struct named {
    struct table_entry entry;
    struct location location;
    void *object;
};

/* NULL if there is none. */
void *named_find(const struct table *table, struct slice name);
/* The same, with an error that suggests the nearest name. `kind` is the section's, such as "rule". */
MUST_USE void *named_require(const struct table *table, const char *kind, struct slice name,
                             struct error *error);
struct location named_location(const struct table *table, const char *name);
void named_suggest(const struct table *table, struct suggestion *suggestion);
