/* HMAC-SHA-256 (RFC 2104) that allocates nothing and cannot fail. */
#pragma once

#include "keygate/base/slice.h"

#include <openssl/sha.h>

enum { DIGEST_SIZE = 32 };

/* A result, and also the type of every key: keys here are random or derived, never chosen. */
struct digest {
    char bytes[DIGEST_SIZE];
};

/* The digest's bytes. */
static inline struct slice digest_slice(const struct digest *digest)
{
    return (struct slice){ digest->bytes, DIGEST_SIZE };
}

/* A key whose two padded blocks have been hashed already. It is as secret as the key. */
struct hmac_key {
    SHA256_CTX inner, outer;
};

void hmac_key_prepare(struct hmac_key *prepared, const struct digest *key);
/* As hmac(), for many messages under one key. */
struct digest hmac_with(const struct hmac_key *key, const char *purpose, struct slice message);

/* The MAC of `purpose`, a NUL and `message`. Different purposes give unrelated results under one key. */
struct digest hmac(const struct digest *key, const char *purpose, struct slice message);
