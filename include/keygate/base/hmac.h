/* HMAC-SHA-256 (RFC 2104) that allocates nothing and cannot fail. */
#pragma once

#include "keygate/base/slice.h"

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

/* The MAC of `purpose`, a NUL and `message`. Different purposes give unrelated results under one key. */
struct digest hmac(const struct digest *key, const char *purpose, struct slice message);
