#include "local_store.h"

bool local_store_find(struct local_store *local, const struct home *home, struct error *error)
{
    struct diagnostics ignored = { 0 };
    local->policy = policy_load(home->policy.text, &ignored);
    diagnostics_free(&ignored);
    return store_place_find(&local->place, home, local->policy, error);
}

void local_store_free(struct local_store *local)
{
    store_place_free(&local->place);
    policy_free(local->policy);
}
