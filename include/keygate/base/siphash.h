/*
 * SipHash-2-4 (Aumasson and Bernstein, 2012), a keyed hash for short inputs. Whoever lacks the key cannot
 * choose inputs that collide. OpenSSL offers it only through contexts that allocate, and so can fail.
 */
#pragma once

#include "keygate/base/slice.h"

struct siphash_key {
    char bytes[16];
};

/* The hash of `message` under `key`. */
uint64_t siphash(const struct siphash_key *key, struct slice message);
