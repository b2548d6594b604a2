#include "seal.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

enum { NONCE_SIZE = 12, TAG_SIZE = 16 };

static bool update(EVP_CIPHER_CTX *context, char *out, struct slice in)
{
    int written;
    return EVP_CipherUpdate(context, (unsigned char *)out, &written, (const unsigned char *)in.ptr,
                            (int)in.len) == 1;
}

/* Writes in.len bytes to `out`. Encrypting writes `tag`; decrypting checks it. */
static bool crypt_gcm(bool encrypt, const struct digest *key, struct seal_label label, const char *nonce,
                      struct slice in, char *out, char tag[TAG_SIZE])
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int written;
    bool ok = context &&
              EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, (const unsigned char *)key->bytes,
                                (const unsigned char *)nonce, encrypt) == 1 &&
              update(context, NULL, (struct slice){ label.kind, strlen(label.kind) + 1 }) &&
              update(context, NULL, (struct slice){ label.name, strlen(label.name) + 1 }) &&
              update(context, out, in) &&
              (encrypt || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag) == 1) &&
              EVP_CipherFinal_ex(context, (unsigned char *)out + in.len, &written) == 1 &&
              (!encrypt || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag) == 1);
    EVP_CIPHER_CTX_free(context);
    return ok;
}

bool seal(const struct digest *key, struct seal_label label, struct slice plain, struct buffer *out)
{
    size_t size = NONCE_SIZE + plain.len + TAG_SIZE;
    char *nonce = buffer_reserve(out, size);
    if (!nonce || RAND_bytes((unsigned char *)nonce, NONCE_SIZE) != 1 ||
        !crypt_gcm(true, key, label, nonce, plain, nonce + NONCE_SIZE, nonce + NONCE_SIZE + plain.len))
        return false;
    buffer_commit(out, size);
    return true;
}

bool unseal(const struct digest *key, struct seal_label label, struct slice sealed, struct buffer *out)
{
    struct slice nonce, ciphertext;
    char tag[TAG_SIZE];
    out->sensitive = true;
    if (!slice_take(&sealed, NONCE_SIZE, &nonce) || sealed.len <= TAG_SIZE ||
        !slice_take(&sealed, sealed.len - TAG_SIZE, &ciphertext))
        return false;
    memcpy(tag, sealed.ptr, TAG_SIZE);
    char *plain = buffer_reserve(out, ciphertext.len);
    if (!plain || !crypt_gcm(false, key, label, nonce.ptr, ciphertext, plain, tag))
        return false;
    buffer_commit(out, ciphertext.len);
    return true;
}
