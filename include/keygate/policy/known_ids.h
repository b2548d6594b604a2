/*
 * The ids that an origin has given one sandbox for objects within a GraphQL scope. An id is opaque, so that
 * is the only way to know what it names. It keeps keyed hashes of the last few thousand. Any thread may use
 * it.
 */
#pragma once

#include "keygate/base/hmac.h"
#include "keygate/http/request.h"

#include <stdatomic.h>

enum { KNOWN_ID_ROWS = 1024, KNOWN_IDS_EACH_ROW = 4 };

/* Zeroed but for its key, it knows none. */
struct known_ids {
    struct digest key;
    _Atomic uint64_t rows[KNOWN_ID_ROWS][KNOWN_IDS_EACH_ROW];
    atomic_uchar newest[KNOWN_ID_ROWS];
};

/* `scope` is the scope's fingerprint. */
void known_ids_add(struct known_ids *ids, uint64_t scope, const struct origin *origin, struct slice id);
/* `copy` must be zeroed. */
void known_ids_copy(const struct known_ids *ids, struct known_ids *copy);
/* Takes NULL. */
bool known_ids_have(const struct known_ids *ids, uint64_t scope, const struct origin *origin,
                    struct slice id);
