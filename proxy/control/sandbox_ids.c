#include "keygate/control/sandbox.h"

#include <stdlib.h>

/* Two workers may get here at once, and only one's set is kept. */
struct known_ids *sandbox_ids_obtain(struct sandbox *sandbox)
{
    struct sandbox_ids *ids = &sandbox->ids;
    struct known_ids *kept = ids->known;
    if (kept)
        return kept;
    struct known_ids *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->key = hmac(&sandbox->identity.seed, "known ids", SLICE(""));
    if (!atomic_compare_exchange_strong(&ids->known, &kept, made)) {
        free(made);
        return kept;
    }
    ids->holding.account = &sandbox->account;
    holding_set(&ids->holding, sizeof *made);
    return made;
}

void sandbox_ids_free(struct sandbox_ids *ids)
{
    holding_release(&ids->holding);
    free(atomic_exchange(&ids->known, NULL));
}
