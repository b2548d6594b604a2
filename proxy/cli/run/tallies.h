#pragma once

#include <jansson.h>

/* Adds to `sum` the requests and the usage in `earlier`. Each is a server's answer to the end of one run. */
void tallies_add(json_t *sum, const json_t *earlier);
