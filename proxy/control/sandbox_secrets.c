#include "keygate/control/sandbox_secrets.h"

/* All of a secret's bits are in one word, so only one of two workers that meet it at once finds it new. */
bool sandbox_secrets_note(struct sandbox_secrets *secrets, uint32_t fingerprint)
{
    enum { BITS_EACH = 4 };
    uint64_t bits = 0;
    for (size_t i = 0; i < BITS_EACH; i++, fingerprint /= 64)
        bits |= (uint64_t)1 << fingerprint % 64;
    return (atomic_fetch_or(&secrets->seen[fingerprint % SEEN_SECRET_WORDS], bits) & bits) != bits;
}
