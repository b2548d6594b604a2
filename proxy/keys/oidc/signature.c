/* Checking a token's signature (RFC 7515, section 5.2; RFC 8725, section 3.1). */
#include "algorithm.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

enum { TRIES_MAX = 4 }; /* keys for one token, which anyone can send */

static const struct oidc_algorithm algorithms[] = {
    { "RS256", "RSA", NULL, "SHA256", false, 0 },    { "RS384", "RSA", NULL, "SHA384", false, 0 },
    { "RS512", "RSA", NULL, "SHA512", false, 0 },    { "PS256", "RSA", NULL, "SHA256", true, 0 },
    { "PS384", "RSA", NULL, "SHA384", true, 0 },     { "PS512", "RSA", NULL, "SHA512", true, 0 },
    { "ES256", "EC", "P-256", "SHA256", false, 32 }, { "ES384", "EC", "P-384", "SHA384", false, 48 },
    { "ES512", "EC", "P-521", "SHA512", false, 66 }, { "EdDSA", "OKP", NULL, NULL, false, 0 },
};

const struct oidc_algorithm *oidc_algorithm_named(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (slice_equal(name, slice_of(algorithms[i].name)))
            return &algorithms[i];
    }
    return NULL;
}

const struct oidc_algorithm *oidc_algorithm_of_curve(struct slice curve)
{
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (algorithms[i].curve && slice_equal(curve, slice_of(algorithms[i].curve)))
            return &algorithms[i];
    }
    return NULL;
}

static bool verify(const struct oidc_token *token, EVP_PKEY *key, struct slice signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    bool ok = context && EVP_DigestVerifyInit_ex(context, &settings, token->algorithm->digest, NULL, NULL,
                                                 key, NULL) == 1;
    if (ok && token->algorithm->is_pss)
        ok = EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) == 1 &&
             EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST) == 1;
    ok = ok && EVP_DigestVerify(context, (const unsigned char *)signature.ptr, signature.len,
                                (const unsigned char *)token->signed_text.ptr, token->signed_text.len) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return ok;
}

/* A token has the two numbers side by side, and OpenSSL wants them in DER. */
static bool verify_ecdsa(const struct oidc_token *token, EVP_PKEY *key)
{
    size_t size = token->algorithm->coordinate_size;
    const unsigned char *numbers = (const unsigned char *)buffer_slice(&token->signature).ptr;
    if (token->signature.len != 2 * size)
        return false;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(numbers, (int)size, NULL), *s = BN_bin2bn(numbers + size, (int)size, NULL);
    unsigned char *der = NULL;
    int len = 0;
    if (pair && r && s && ECDSA_SIG_set0(pair, r, s) == 1) {
        len = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    bool ok = len > 0 && verify(token, key, (struct slice){ (const char *)der, (size_t)len });
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return ok;
}

static bool suits(const struct oidc_key *key, const struct oidc_algorithm *algorithm)
{
    return text_is(key->fields, "kty", algorithm->key_type) &&
           (!algorithm->curve || text_is(key->fields, "crv", algorithm->curve)) &&
           (!json_object_get(key->fields, "alg") || text_is(key->fields, "alg", algorithm->name));
}

enum oidc_signature oidc_token_verify(const struct oidc_token *token, const struct oidc_keys *keys)
{
    struct slice id = slice_at(token->header, "kid");
    enum oidc_signature verdict = SIGNATURE_UNKNOWN_KEY;
    for (size_t i = 0, tries = 0; i < keys->count && tries < TRIES_MAX; i++) {
        const struct oidc_key *key = &keys->items[i];
        if (id.ptr && !slice_equal(id, slice_at(key->fields, "kid")))
            continue;
        if (!suits(key, token->algorithm)) {
            verdict = tries > 0 ? verdict : SIGNATURE_WRONG_KIND;
            continue;
        }
        tries++;
        if (token->algorithm->curve ? verify_ecdsa(token, key->key)
                                    : verify(token, key->key, buffer_slice(&token->signature)))
            return SIGNATURE_GOOD;
        verdict = SIGNATURE_BAD;
    }
    return verdict;
}
