/* free() and realloc() that leave no copy behind, for libraries that keys pass through. */
#pragma once

#include <stdlib.h>

void wiping_free(void *memory);
void *wiping_realloc(void *memory, size_t size);
