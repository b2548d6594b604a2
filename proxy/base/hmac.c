/*
 * OpenSSL 3's EVP interface allocates, locks and can fail on every call, and this runs several times a
 * request. So it uses the older SHA-256 calls, which work on a plain struct.
 */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "keygate/base/hmac.h"

#include <openssl/sha.h>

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

struct digest hmac(const struct digest *key, const char *purpose, struct slice message)
{
    struct digest result;
    SHA256_CTX context;

    start(&context, key, 0x36);
    SHA256_Update(&context, purpose, strlen(purpose) + 1);
    SHA256_Update(&context, message.ptr, message.len);
    SHA256_Final((unsigned char *)result.bytes, &context);

    start(&context, key, 0x5c);
    SHA256_Update(&context, result.bytes, DIGEST_SIZE);
    SHA256_Final((unsigned char *)result.bytes, &context);
    return result;
}
