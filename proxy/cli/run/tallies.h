#pragma once

#include <jansson.h>

/*
 * Adds a server's answer to the end of a run to `sum`, which is another such answer or an empty object. Of
 * what cannot be added, such as the budgets, `sum` keeps its own. The answer is not trusted, and may be NULL.
 */
void tallies_add(json_t *sum, const json_t *answer);
