/* The home's store, for the commands that open it themselves. */
#pragma once

#include "keygate/store/place.h"

struct local_store {
    struct policy *policy; /* NULL if it is invalid */
    struct store_place place;
};

/* Call local_store_free() whatever the outcome. */
MUST_USE bool local_store_find(struct local_store *local, const struct home *home, struct error *error);
void local_store_free(struct local_store *local);
