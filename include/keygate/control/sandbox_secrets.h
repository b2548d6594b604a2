/* The secrets that a sandbox has raised an alarm for, so that a conversation that repeats one raises no more.
 */
#pragma once

#include "keygate/base/compiler.h"

#include <stdatomic.h>
#include <stdint.h>

enum { SEEN_SECRET_WORDS = 32 };

/* A Bloom filter. After a hundred secrets, it takes one new one in 400 for an old one. */
struct sandbox_secrets {
    _Atomic uint64_t seen[SEEN_SECRET_WORDS];
};

/* Notes a secret by its fingerprint, and says whether it is new. Any worker may call it. */
bool sandbox_secrets_note(struct sandbox_secrets *secrets, uint32_t fingerprint);
