#include "keygate/base/secret.h"

#include "keygate/base/locked.h"
#include "keygate/base/shortage.h"

#include <openssl/crypto.h>
#include <stdlib.h>

struct secret {
    size_t len;
    char *bytes; /* in locked memory */
};

struct secret *secret_new(struct slice bytes)
{
    struct secret *secret = bytes.len > 0 && bytes.len <= SECRET_MAX ? noting_malloc(sizeof *secret) : NULL;
    if (!secret)
        return NULL;
    *secret = (struct secret){ bytes.len, locked_alloc(bytes.len) };
    if (!secret->bytes) {
        free(secret);
        return NULL;
    }
    memcpy(secret->bytes, bytes.ptr, bytes.len);
    return secret;
}

struct secret *secret_copy(const struct secret *secret)
{
    return secret ? secret_new((struct slice){ secret->bytes, secret->len }) : NULL;
}

bool secret_equal(const struct secret *a, const struct secret *b)
{
    return a && b && a->len == b->len && CRYPTO_memcmp(a->bytes, b->bytes, a->len) == 0;
}

struct digest secret_digest(const struct secret *secret, const struct digest *key, const char *purpose)
{
    return hmac(key, purpose, (struct slice){ secret->bytes, secret->len });
}

void secret_free(struct secret *secret)
{
    if (secret)
        locked_free(secret->bytes, secret->len);
    free(secret);
}

void secret_append_to(const struct secret *secret, struct buffer *out)
{
    out->sensitive = true;
    buffer_add(out, (struct slice){ secret->bytes, secret->len });
}

bool secret_mask_in(const struct secret *secret, char *text, size_t len)
{
    bool masked = false;
    for (char *at = text; secret->len >= SECRET_MASKED_MIN &&
                          (at = memmem(at, len - (size_t)(at - text), secret->bytes, secret->len));
         at += secret->len, masked = true)
        memset(at, '*', secret->len);
    return masked;
}
