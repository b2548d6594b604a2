/*
 * HMAC is composed here from OpenSSL's SHA-256, and is not its EVP_MAC, because EVP_MAC allocates on every
 * use. So it can fail, where this must chain the log and check placeholders when memory is short, and it
 * copies the store's keys out of their locked pages. With OpenSSL 3.0.19, for a message of 20 bytes:
 *
 *                                    allocations   instructions (callgrind, so without SHA extensions)
 *     this file                            0           9,000
 *     EVP_MAC, a context for each key      2           6,400
 *     EVP_MAC, one context for all         5          12,400
 *     HMAC()                              13          20,300
 *
 * Speed is not the reason: the two uses of EVP_MAC take only 60 and 290 ns more, and a request needs three.
 */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "keygate/base/hmac.h"

static void start(SHA256_CTX *context, const struct digest *key, char pad)
{
    char block[SHA256_CBLOCK];
    memset(block, pad, sizeof block);
    for (size_t i = 0; i < DIGEST_SIZE; i++)
        block[i] = (char)(block[i] ^ key->bytes[i]);
    SHA256_Init(context);
    SHA256_Update(context, block, sizeof block);
    explicit_bzero(block, sizeof block);
}

void hmac_key_prepare(struct hmac_key *prepared, const struct digest *key)
{
    start(&prepared->inner, key, 0x36);
    start(&prepared->outer, key, 0x5c);
}

/* This uses `key` up, so that nothing secret is left in it. */
static struct digest finish(struct hmac_key *key, const char *purpose, struct slice message)
{
    struct digest result;
    SHA256_Update(&key->inner, purpose, strlen(purpose) + 1);
    SHA256_Update(&key->inner, message.ptr, message.len);
    SHA256_Final((unsigned char *)result.bytes, &key->inner);
    SHA256_Update(&key->outer, result.bytes, DIGEST_SIZE);
    SHA256_Final((unsigned char *)result.bytes, &key->outer);
    return result;
}

struct digest hmac_with(const struct hmac_key *key, const char *purpose, struct slice message)
{
    struct hmac_key copy = *key;
    return finish(&copy, purpose, message);
}

struct digest hmac(const struct digest *key, const char *purpose, struct slice message)
{
    struct hmac_key prepared;
    hmac_key_prepare(&prepared, key);
    return finish(&prepared, purpose, message);
}
