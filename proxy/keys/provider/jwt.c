#include "jwt.h"

#include "keygate/base/encoding.h"

#include <openssl/err.h>
#include <openssl/pem.h>

enum { SIGNATURE_MAX = 1024 };

static EVP_PKEY *read_key(struct slice pem)
{
    char no_passphrase[] = "";
    BIO *text = pem.len > 0 ? BIO_new_mem_buf(pem.ptr, (int)pem.len) : NULL;
    EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, no_passphrase) : NULL;
    BIO_free(text);
    ERR_clear_error();
    if (key && EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_size(key) <= SIGNATURE_MAX)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

bool jwt_can_sign_with(struct slice pem)
{
    EVP_PKEY *key = read_key(pem);
    EVP_PKEY_free(key);
    return key != NULL;
}

static void write_segment(json_t *value, struct buffer *out)
{
    struct buffer text = { 0 };
    view_dump(value, JSON_COMPACT, &text);
    base64url_encode(buffer_slice(&text), out);
    out->failed |= text.failed;
    buffer_free(&text);
    json_decref(value);
}

bool jwt_write(struct slice pem, struct slice key_id, json_t *claims, struct buffer *out)
{
    struct buffer token = { .sensitive = true };
    write_segment(
        json_pack("{ss ss so*}", "alg", "RS256", "typ", "JWT", "kid", key_id.len ? view_text(key_id) : NULL),
        &token);
    buffer_add_byte(&token, '.');
    write_segment(claims, &token);

    unsigned char signature[SIGNATURE_MAX];
    size_t len = sizeof signature;
    EVP_PKEY *key = read_key(pem);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = key && context && !token.failed &&
              EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestSign(context, signature, &len, (const unsigned char *)token.data, token.len) == 1;
    if (ok) {
        out->sensitive = true;
        buffer_printf(out, "%.*s.", SLICE_ARG(buffer_slice(&token)));
        base64url_encode((struct slice){ (const char *)signature, len }, out);
    }
    explicit_bzero(signature, sizeof signature);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    buffer_free(&token);
    return ok && !out->failed;
}
