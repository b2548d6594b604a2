#include "keygate/policy/known_ids.h"

#include <inttypes.h>
#include <stdio.h>

/* Never 0, which is an empty place. */
static uint64_t hash_id(const struct known_ids *ids, uint64_t scope, const struct origin *origin,
                        struct slice id, size_t *row)
{
    char purpose[sizeof origin->host.name + 64];
    snprintf(purpose, sizeof purpose, "id %" PRIx64 " %s %u", scope, origin->host.name,
             (unsigned)origin->port);
    struct digest digest = hmac(&ids->key, purpose, id);
    uint64_t words[2];
    memcpy(words, digest.bytes, sizeof words);
    *row = words[0] % KNOWN_ID_ROWS;
    return words[1] | 1;
}

void known_ids_add(struct known_ids *ids, uint64_t scope, const struct origin *origin, struct slice id)
{
    size_t row;
    uint64_t hash = hash_id(ids, scope, origin, id, &row);
    /* One that is known but older is added again, since a client is about to use what it has just read. */
    if (ids->rows[row][ids->newest[row] % KNOWN_IDS_EACH_ROW] != hash)
        ids->rows[row][++ids->newest[row] % KNOWN_IDS_EACH_ROW] = hash;
}

void known_ids_copy(const struct known_ids *ids, struct known_ids *copy)
{
    copy->key = ids->key;
    for (size_t row = 0; row < KNOWN_ID_ROWS; row++) {
        for (size_t i = 0; i < KNOWN_IDS_EACH_ROW; i++)
            atomic_init(&copy->rows[row][i], ids->rows[row][i]);
    }
}

bool known_ids_have(const struct known_ids *ids, uint64_t scope, const struct origin *origin, struct slice id)
{
    if (!ids)
        return false;
    size_t row;
    uint64_t hash = hash_id(ids, scope, origin, id, &row);
    for (size_t i = 0; i < KNOWN_IDS_EACH_ROW; i++) {
        if (ids->rows[row][i] == hash)
            return true;
    }
    return false;
}
