/* The GraphQL ids that responses have shown to a sandbox. Most sandboxes never have any. */
#pragma once

#include "keygate/base/ledger.h"
#include "keygate/policy/known_ids.h"

struct sandbox;

struct sandbox_ids {
    struct known_ids *_Atomic known; /* or NULL; it may be freed between two turns of a worker's loop */
    struct holding holding;          /* its memory, on the sandbox's account */
};

/* Returns the sandbox's set, and makes it if there is none. NULL without memory. Any worker may call it. */
struct known_ids *sandbox_ids_obtain(struct sandbox *sandbox);
/* Frees the set. Workers must be suspended, or unable to reach the sandbox. */
void sandbox_ids_free(struct sandbox_ids *ids);
