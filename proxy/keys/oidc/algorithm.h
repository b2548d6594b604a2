/* What the readers of tokens and of keys share. */
#pragma once

#include "keygate/keys/oidc.h"

struct oidc_algorithm {
    const char *name;
    const char *key_type, *curve; /* a key's `kty` and `crv`; the curve is NULL if any will do */
    const char *digest;           /* NULL for EdDSA */
    bool is_pss;
    size_t coordinate_size; /* for ECDSA */
};

/* NULL if keygate takes no such algorithm. */
const struct oidc_algorithm *oidc_algorithm_named(struct slice name);
/* The ECDSA algorithm of a curve, or NULL. */
const struct oidc_algorithm *oidc_algorithm_of_curve(struct slice curve);
