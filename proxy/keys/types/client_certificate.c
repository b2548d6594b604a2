/* type = client-certificate. It is presented in gateway/exchange/connection.c. */
#include "keygate/keys/client_certificate.h"

#include "keygate/base/encoding.h"
#include "keygate/keys/type_definition.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

/* What OpenSSL's usual security level asks of a certificate before it will present it. */
enum { SECURITY_BITS_MIN = 112 };

static void finish(struct loader *loader, struct credential *credential)
{
    static const char *const about_placeholder[] = { "env", "in", "prefix", "add", "git_host", "git_user" };
    for (size_t i = 0; i < COUNT_OF(about_placeholder); i++) {
        if (ini_find(loader->section, slice_of(about_placeholder[i])))
            LOADER_ERROR(loader, "'type = client-certificate' has no placeholder, so it takes no '%s'",
                         about_placeholder[i]);
    }
    read_place(loader, SLICE("header:Authorization"), &credential->foreign_places);
}

void client_certificate_free(struct client_certificate *certificate)
{
    if (!certificate)
        return;
    X509_free(certificate->leaf);
    sk_X509_pop_free(certificate->chain, X509_free);
    EVP_PKEY_free(certificate->key);
    free(certificate);
}

/* Takes the text before `mark`, and the mark. False if there is none. */
static bool take_through(struct slice *rest, struct slice mark, struct slice *before)
{
    size_t at = slice_find(*rest, mark);
    if (at >= rest->len)
        return false;
    *before = slice_head(*rest, at);
    *rest = slice_from(*rest, at + mark.len);
    return true;
}

/* Leaves `der` empty if the body is not base64. False without memory. */
static bool decode_body(struct slice body, struct buffer *der)
{
    struct buffer digits = { .sensitive = true };
    for (size_t i = 0; i < body.len; i++) {
        if (!ascii_is_one_of(body.ptr[i], " \t\r\n"))
            buffer_add_byte(&digits, body.ptr[i]);
    }
    if (!base64_decode(buffer_slice(&digits), der))
        buffer_truncate(der, 0);
    bool ok = !digits.failed && !der->failed;
    buffer_free(&digits);
    return ok;
}

static bool add_certificate(struct client_certificate *into, struct slice der, struct error *error)
{
    const unsigned char *bytes = (const unsigned char *)der.ptr;
    X509 *certificate = der.len > 0 ? d2i_X509(NULL, &bytes, (long)der.len) : NULL;
    if (!certificate)
        return FAIL(error, "certificate %d of the secret is damaged", sk_X509_num(into->chain) + 1);
    if (sk_X509_push(into->chain, certificate) > 0)
        return true;
    X509_free(certificate);
    return FAIL(error, "out of memory");
}

static bool add_key(struct client_certificate *into, struct slice der, struct error *error)
{
    const unsigned char *bytes = (const unsigned char *)der.ptr;
    if (into->key)
        return FAIL(error, "the secret has more than one private key");
    into->key = der.len > 0 ? d2i_AutoPrivateKey(NULL, &bytes, (long)der.len) : NULL;
    return into->key || FAIL(error, "the private key is damaged, or of a kind that TLS does not use");
}

/* Blocks of other kinds, such as EC PARAMETERS, are passed over. */
static bool add_block(struct client_certificate *into, struct slice label, struct slice body,
                      struct error *error)
{
    bool is_key = slice_ends_with(label, SLICE("PRIVATE KEY"));
    if (!is_key && !slice_equal(label, SLICE("CERTIFICATE")))
        return true;
    if (slice_starts_with(label, SLICE("ENCRYPTED")) || slice_find(body, SLICE("4,ENCRYPTED")) < body.len)
        return FAIL(error, "the private key is encrypted; `openssl pkey -in FILE` prints it decrypted");
    struct buffer der = { .sensitive = true };
    bool ok = decode_body(body, &der) || FAIL(error, "out of memory");
    if (ok)
        ok = (is_key ? add_key : add_certificate)(into, buffer_slice(&der), error);
    buffer_free(&der);
    return ok;
}

/* RFC 7468. Unlike OpenSSL's reader, it takes indented blocks, and files joined with no line end between. */
static bool read_blocks(struct client_certificate *into, struct slice rest, struct error *error)
{
    for (struct slice comment, label, body; take_through(&rest, SLICE("-----BEGIN "), &comment);) {
        if (!take_through(&rest, SLICE("-----"), &label) || !take_through(&rest, SLICE("-----END "), &body))
            return FAIL(error, "the secret is cut short: a BEGIN line has no END; pipe in the whole files");
        if (!add_block(into, label, body, error))
            return false;
    }
    bool has_certificate = sk_X509_num(into->chain) > 0;
    if (!has_certificate && !into->key)
        return FAIL(error, "the secret is not PEM; pipe in a certificate and its private key");
    if (!has_certificate)
        return FAIL(error, "the secret has a private key and no certificate; pipe in both");
    return into->key || FAIL(error, "the secret has a certificate and no private key; pipe in both");
}

/* A time that cannot be read counts as long past. */
static millis expiry_of(const X509 *certificate)
{
    struct tm time;
    if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &time) != 1)
        return 1;
    return millis_max((millis)timegm(&time) * SECOND, 1);
}

/* Takes the key's certificates out of the chain. If it has been renewed, the one that lasts longest stays. */
static bool choose_leaf(struct client_certificate *certificate, struct error *error)
{
    for (int i = sk_X509_num(certificate->chain) - 1; i >= 0; i--) {
        if (X509_check_private_key(sk_X509_value(certificate->chain, i), certificate->key) != 1)
            continue;
        X509 *found = sk_X509_delete(certificate->chain, i);
        bool is_better = !certificate->leaf || expiry_of(found) > expiry_of(certificate->leaf);
        X509_free(is_better ? certificate->leaf : found);
        if (is_better)
            certificate->leaf = found;
    }
    return certificate->leaf || FAIL(error, "the private key does not match any certificate in the secret");
}

/* TLS 1.2 wants each certificate to be followed by its issuer (RFC 5246, section 7.4.2). */
static void sort_chain(struct client_certificate *certificate)
{
    STACK_OF(X509) *chain = certificate->chain;
    X509 *last = certificate->leaf;
    for (int place = 0; place < sk_X509_num(chain); place++) {
        int found = place;
        while (found < sk_X509_num(chain) &&
               X509_check_issued(sk_X509_value(chain, found), last) != X509_V_OK)
            found++;
        if (found == sk_X509_num(chain))
            return;
        last = sk_X509_value(chain, found);
        (void)sk_X509_set(chain, found, sk_X509_value(chain, place));
        (void)sk_X509_set(chain, place, last);
    }
}

static bool check_strength(X509 *certificate, struct error *error)
{
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    int bits = 0;
    if (!key || EVP_PKEY_get_security_bits(key) < SECURITY_BITS_MIN)
        return FAIL(error, "a certificate's key is too weak for TLS; RSA needs 2048 bits");
    if (X509_get_extension_flags(certificate) & EXFLAG_SS)
        return true; /* nobody relies on the signature of one that signs itself */
    if (X509_get_signature_info(certificate, NULL, NULL, &bits, NULL) != 1 || bits < SECURITY_BITS_MIN)
        return FAIL(error, "a certificate's signature is too weak for TLS, as SHA-1 is");
    return true;
}

static bool read_certificate(struct client_certificate *certificate, struct slice text, struct error *error)
{
    if (!read_blocks(certificate, text, error) || !choose_leaf(certificate, error))
        return false;
    sort_chain(certificate);
    for (int i = 0; i < sk_X509_num(certificate->chain); i++) {
        if (!check_strength(sk_X509_value(certificate->chain, i), error))
            return false;
    }
    return check_strength(certificate->leaf, error);
}

static bool read_secret(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error)
{
    (void)credential;
    if (object)
        return FAIL(error,
                    "the secret is JSON, not PEM; with a 'source', 'field' can pick the PEM out of it");
    parts->certificate = calloc(1, sizeof *parts->certificate);
    if (!parts->certificate || !(parts->certificate->chain = sk_X509_new_null()))
        return FAIL(error, "out of memory");
    bool ok = read_certificate(parts->certificate, text, error);
    ERR_clear_error();
    if (ok)
        parts->expires = expiry_of(parts->certificate->leaf);
    return ok;
}

static const struct key keys[] = {
    { 0 },
};

DEFINE_CREDENTIAL_TYPE(
    CLIENT_CERTIFICATE,
    .description = "A TLS client certificate, with its chain and private key, in PEM. keygate "
                   "presents it for every request whose rule names it. It has no "
                   "placeholder, and expires when the certificate does.",
    .prompt = "Certificate and private key", .keys = keys, .size = 0, .finish = finish,
    .read_secret = read_secret, .write_mint_request = NULL, .read_answer = NULL, .write_revocation = NULL);
