/* An issuer's public keys (RFC 7518, section 6; RFC 8037). */
#include "algorithm.h"

#include "keygate/base/encoding.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

enum { RSA_BITS_MIN = 2048, RSA_BITS_MAX = 8192, EXPONENT_BITS_MAX = 33 };

static EVP_PKEY *build(const char *type, OSSL_PARAM_BLD *builder)
{
    OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;
    bool ok = parameters && context && EVP_PKEY_fromdata_init(context) == 1 &&
              EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters) == 1;
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return ok ? key : NULL;
}

static BIGNUM *read_number(const json_t *fields, const char *name)
{
    struct buffer bytes = { .cap = RSA_BITS_MAX };
    BIGNUM *number = base64url_decode(slice_at(fields, name), &bytes)
                         ? BN_bin2bn((const unsigned char *)buffer_slice(&bytes).ptr, (int)bytes.len, NULL)
                         : NULL;
    buffer_free(&bytes);
    return number;
}

/* With an exponent of 1, anyone could sign. */
static bool is_sound(const BIGNUM *modulus, const BIGNUM *exponent)
{
    return BN_num_bits(modulus) >= RSA_BITS_MIN && BN_num_bits(modulus) <= RSA_BITS_MAX &&
           BN_is_odd(exponent) && BN_num_bits(exponent) > 1 && BN_num_bits(exponent) <= EXPONENT_BITS_MAX;
}

static EVP_PKEY *read_rsa(const json_t *fields, OSSL_PARAM_BLD *builder)
{
    BIGNUM *modulus = read_number(fields, "n"), *exponent = read_number(fields, "e");
    bool ok = modulus && exponent && is_sound(modulus, exponent) &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) == 1 &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent) == 1;
    EVP_PKEY *key = ok ? build("RSA", builder) : NULL;
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

/* Some libraries leave out leading zeros, although RFC 7518 asks for them. */
static bool add_coordinate(const json_t *fields, const char *name, size_t size, struct buffer *point)
{
    struct buffer bytes = { 0 };
    bool ok = base64url_decode(slice_at(fields, name), &bytes) && bytes.len <= size;
    for (size_t i = bytes.len; ok && i < size; i++)
        buffer_add_byte(point, 0);
    buffer_add(point, buffer_slice(&bytes));
    buffer_free(&bytes);
    return ok && !point->failed;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *read_ec(const json_t *fields, OSSL_PARAM_BLD *builder)
{
    const struct oidc_algorithm *algorithm = oidc_algorithm_of_curve(slice_at(fields, "crv"));
    struct buffer point = { 0 };
    buffer_add_byte(&point, 4); /* uncompressed */
    bool ok =
        algorithm && add_coordinate(fields, "x", algorithm->coordinate_size, &point) &&
        add_coordinate(fields, "y", algorithm->coordinate_size, &point) &&
        OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, algorithm->curve, 0) == 1 &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len) == 1;
    EVP_PKEY *key = ok ? build("EC", builder) : NULL;
    buffer_free(&point);
    return key;
}

static EVP_PKEY *read_edwards(const json_t *fields, OSSL_PARAM_BLD *builder)
{
    struct buffer point = { 0 };
    bool ok = (text_is(fields, "crv", "Ed25519") || text_is(fields, "crv", "Ed448")) &&
              base64url_decode(slice_at(fields, "x"), &point) && point.len > 0 &&
              OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len) == 1;
    EVP_PKEY *key = ok ? build(text_at(fields, "crv"), builder) : NULL;
    buffer_free(&point);
    return key;
}

/* A key that is published with its private part is everyone's. */
static bool is_for_verifying(const json_t *fields)
{
    const json_t *operations = json_object_get(fields, "key_ops");
    bool is_listed = !operations;
    for (size_t i = 0; i < json_array_size(operations); i++)
        is_listed |= slice_equal(slice_of_json(json_array_get(operations, i)), SLICE("verify"));
    return is_listed && !json_object_get(fields, "d") &&
           (!json_object_get(fields, "use") || text_is(fields, "use", "sig"));
}

static EVP_PKEY *read_key(const json_t *fields)
{
    OSSL_PARAM_BLD *builder = is_for_verifying(fields) ? OSSL_PARAM_BLD_new() : NULL;
    EVP_PKEY *key = NULL;
    if (builder && text_is(fields, "kty", "RSA"))
        key = read_rsa(fields, builder);
    else if (builder && text_is(fields, "kty", "EC"))
        key = read_ec(fields, builder);
    else if (builder && text_is(fields, "kty", "OKP"))
        key = read_edwards(fields, builder);
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
    return key;
}

bool oidc_keys_read(const json_t *document, struct oidc_keys *keys, struct error *error)
{
    const json_t *list = json_object_get(document, "keys");
    if (!json_is_array(list))
        return FAIL(error, "the key set is not JSON with a list 'keys'");
    for (size_t i = 0; i < json_array_size(list) && keys->count < OIDC_KEYS_MAX; i++) {
        json_t *fields = json_array_get(list, i);
        EVP_PKEY *key = read_key(fields);
        if (key)
            keys->items[keys->count++] = (struct oidc_key){ key, json_incref(fields) };
    }
    return true;
}

void oidc_keys_free(struct oidc_keys *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        EVP_PKEY_free(keys->items[i].key);
        json_decref(keys->items[i].fields);
    }
    keys->count = 0;
}
