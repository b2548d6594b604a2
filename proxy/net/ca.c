#include "keygate/net/ca.h"

#include "keygate/base/encoding.h"
#include "keygate/net/system_roots.h"
#include "keygate/os/clock.h"
#include "keygate/os/home.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>

/* Backdating covers a sandbox whose clock is a day behind. */
#define BACKDATE (2 * DAY)
#define LEAF_LIFETIME (7 * DAY)
#define CA_LIFETIME (3650 * DAY)

struct ca {
    STACK_OF(X509) * chain; /* the signer first */
    struct lifetime lifetime;
    EVP_PKEY *key;
    EVP_PKEY *leaf_key; /* one for all leaves; it never leaves memory */
};

static bool add_extension(X509 *cert, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, cert, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    bool ok = extension && X509_add_ext(cert, extension, -1) == 1;
    X509_EXTENSION_free(extension);
    return ok;
}

static bool add_name_part(X509 *cert, const char *part, const char *value)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(cert), part, MBSTRING_ASC,
                                      (const unsigned char *)value, -1, -1, 0) == 1;
}

/* Fills in what a CA and a leaf have in common. `issuer` may be the certificate itself. */
static bool describe(X509 *cert, X509 *issuer, const char *name, EVP_PKEY *key, millis now, millis lifetime)
{
    BIGNUM *serial = BN_new();
    bool ok =
        serial && BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
        BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(cert)) &&
        X509_set_version(cert, X509_VERSION_3) == 1 && add_name_part(cert, "O", "keygate") &&
        add_name_part(cert, "CN", name) && X509_set_issuer_name(cert, X509_get_subject_name(issuer)) == 1 &&
        ASN1_TIME_set(X509_getm_notBefore(cert), (now - BACKDATE) / SECOND) &&
        ASN1_TIME_set(X509_getm_notAfter(cert), (now + lifetime) / SECOND) &&
        X509_set_pubkey(cert, key) == 1 && add_extension(cert, issuer, NID_subject_key_identifier, "hash");
    BN_free(serial);
    return ok;
}

static bool sign(X509 *cert, EVP_PKEY *key)
{
    bool hashes_itself = EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448");
    return X509_sign(cert, key, hashes_itself ? NULL : EVP_sha256()) > 0;
}

static struct slice contents(BIO *memory)
{
    char *bytes = NULL;
    long len = BIO_get_mem_data(memory, &bytes);
    return (struct slice){ bytes, (size_t)len };
}

bool ca_make(struct buffer *certificate, struct buffer *key_text, struct error *error)
{
    /* Clients get confused by two CAs of one name. */
    char random[4], name[] = "keygate CA 00000000";
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *cert = X509_new();
    BIO *key_pem = BIO_new(BIO_s_secmem()), *cert_pem = BIO_new(BIO_s_mem());
    bool ok = key && cert && key_pem && cert_pem && RAND_bytes((unsigned char *)random, sizeof random) == 1;
    if (ok)
        hex_encode((struct slice){ random, sizeof random }, name + sizeof name - 1 - 2 * sizeof random);
    ok = ok && describe(cert, cert, name, key, clock_wall(), CA_LIFETIME) &&
         add_extension(cert, cert, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
         add_extension(cert, cert, NID_key_usage, "critical,keyCertSign,cRLSign") && sign(cert, key) &&
         PEM_write_bio_PrivateKey(key_pem, key, NULL, NULL, 0, NULL, NULL) == 1 &&
         PEM_write_bio_X509(cert_pem, cert) == 1;
    key_text->sensitive = true;
    if (ok) {
        buffer_add(certificate, contents(cert_pem));
        buffer_add(key_text, contents(key_pem));
    }
    ok = (ok || FAIL(error, "cannot make a CA: %s", ERR_reason_error_string(ERR_get_error()))) &&
         ((!certificate->failed && !key_text->failed) || FAIL(error, "out of memory"));
    BIO_free(key_pem);
    BIO_free(cert_pem);
    X509_free(cert);
    EVP_PKEY_free(key);
    return ok;
}

bool ca_create(const char *cert_path, const char *key_path, struct error *error)
{
    struct buffer certificate = { 0 }, key = { 0 };
    bool ok = ca_make(&certificate, &key, error) && file_replace(key_path, buffer_slice(&key), 0600, error) &&
              file_replace(cert_path, buffer_slice(&certificate), 0600, error);
    buffer_free(&certificate);
    buffer_free(&key);
    return ok;
}

static bool read_chain(struct ca *ca, const char *path, struct error *error)
{
    BIO *file = BIO_new_file(path, "r");
    if (!file)
        return FAIL_ERRNO(error, "cannot read %s", path);
    for (X509 *cert; (cert = PEM_read_bio_X509(file, NULL, NULL, NULL));) {
        struct lifetime lifetime = lifetime_of(cert);
        if (ca->lifetime.until == 0 || lifetime.until < ca->lifetime.until)
            ca->lifetime = lifetime;
        if (!sk_X509_push(ca->chain, cert))
            X509_free(cert);
    }
    BIO_free(file);
    X509 *signer = sk_X509_value(ca->chain, 0);
    if (!signer)
        return FAIL(error, "%s holds no PEM certificate", path);
    if (X509_check_ca(signer) != 1)
        return FAIL(error, "the first certificate in %s is not a CA that may sign certificates", path);
    return X509_cmp_current_time(X509_get0_notAfter(signer)) > 0 ||
           FAIL(error, "the CA in %s has expired", path);
}

static bool read_key(struct ca *ca, const char *path, struct error *error)
{
    BIO *file = BIO_new_file(path, "r");
    if (!file)
        return FAIL_ERRNO(error, "cannot read %s", path);
    char no_passphrase[] = "";
    ca->key = PEM_read_bio_PrivateKey(file, NULL, NULL, no_passphrase);
    BIO_free(file);
    if (!ca->key)
        return FAIL(error, "%s holds no PEM private key, or one that needs a passphrase", path);
    return X509_check_private_key(sk_X509_value(ca->chain, 0), ca->key) == 1 ||
           FAIL(error, "%s is not the key of the CA's certificate", path);
}

struct ca *ca_load(const char *cert_path, const char *key_path, struct error *error)
{
    struct ca *ca = calloc(1, sizeof *ca);
    bool ok = ((ca && (ca->chain = sk_X509_new_null()) && (ca->leaf_key = EVP_EC_gen("P-256"))) ||
               FAIL(error, "out of memory")) &&
              read_chain(ca, cert_path, error) && read_key(ca, key_path, error);
    ERR_clear_error();
    if (ok)
        return ca;
    ca_free(ca);
    return NULL;
}

bool ca_check(const char *cert_path, const char *key_path, struct lifetime *lifetime, struct error *error)
{
    struct ca ca = { .chain = sk_X509_new_null() };
    bool ok = (ca.chain || FAIL(error, "out of memory")) && read_chain(&ca, cert_path, error) &&
              (!key_path || read_key(&ca, key_path, error));
    *lifetime = ca.lifetime;
    sk_X509_pop_free(ca.chain, X509_free);
    EVP_PKEY_free(ca.key);
    ERR_clear_error();
    return ok;
}

struct lifetime ca_lifetime(const struct ca *ca)
{
    return ca->lifetime;
}

void ca_free(struct ca *ca)
{
    if (!ca)
        return;
    sk_X509_pop_free(ca->chain, X509_free);
    EVP_PKEY_free(ca->key);
    EVP_PKEY_free(ca->leaf_key);
    free(ca);
}

/* wget with GnuTLS reads no variable that names a CA, only one that names a settings file. */
static bool publish_wgetrc(const char *folder, struct error *error)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "ca_certificate = %s\n", file_path_join(folder, PUBLIC_BUNDLE).text);
    bool ok = (!text.failed || FAIL(error, "out of memory")) &&
              file_replace(file_path_join(folder, PUBLIC_WGETRC).text, buffer_slice(&text), 0644, error);
    buffer_free(&text);
    return ok;
}

static bool publish(struct slice roots, const char *folder, struct error *error)
{
    struct buffer bundle = { 0 };
    system_roots_read(&bundle);
    buffer_add(&bundle, roots);
    bool ok = (!bundle.failed || FAIL(error, "out of memory")) && folder_make(folder, 0755, error) &&
              file_replace(file_path_join(folder, PUBLIC_CA).text, roots, 0644, error) &&
              file_replace(file_path_join(folder, PUBLIC_BUNDLE).text, buffer_slice(&bundle), 0644, error);
    buffer_free(&bundle);
    return ok;
}

bool ca_publish(const struct ca *ca, struct slice others, const char *folder, struct error *error)
{
    BIO *pem = BIO_new(BIO_s_mem());
    bool ok = pem && PEM_write_bio_X509(pem, sk_X509_value(ca->chain, sk_X509_num(ca->chain) - 1)) == 1 &&
              (others.len == 0 || BIO_write(pem, others.ptr, (int)others.len) > 0);
    ok = (ok || FAIL(error, "out of memory")) && publish(contents(pem), folder, error) &&
         publish_wgetrc(folder, error);
    BIO_free(pem);
    return ok;
}

/* Only what reads as a certificate is written, and it is written anew. */
bool ca_publish_foreign(struct slice text, const char *folder, struct error *error)
{
    enum { TEXT_MAX = 64 * 1024 };
    BIO *in = text.len > 0 && text.len <= TEXT_MAX ? BIO_new_mem_buf(text.ptr, (int)text.len) : NULL;
    BIO *out = BIO_new(BIO_s_mem());
    bool ok = false;
    /* With a passphrase given, OpenSSL asks the terminal for none. */
    for (X509 *each; in && out && (each = PEM_read_bio_X509(in, NULL, NULL, (char[]){ "" })); X509_free(each))
        ok |= PEM_write_bio_X509(out, each) == 1;
    ERR_clear_error();
    ok = (ok || FAIL(error, "the server sent no certificate of its CA")) &&
         publish(contents(out), folder, error);
    BIO_free(in);
    BIO_free(out);
    return ok;
}

/* Built as a structure: in a configuration string, a comma would add names. */
static bool add_alternative_name(X509 *cert, const struct host *host)
{
    size_t skipped = ip_is_v4(&host->ip) ? 12 : 0;
    struct slice bytes = host->is_ip ? (struct slice){ (const char *)host->ip.bytes + skipped, 16 - skipped }
                                     : slice_of(host->name);
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    ASN1_STRING *value = ASN1_STRING_type_new(host->is_ip ? V_ASN1_OCTET_STRING : V_ASN1_IA5STRING);
    GENERAL_NAME name = { .type = host->is_ip ? GEN_IPADD : GEN_DNS, .d.ia5 = value };
    bool ok = names && value && ASN1_STRING_set(value, bytes.ptr, (int)bytes.len) == 1 &&
              sk_GENERAL_NAME_push(names, &name) > 0 &&
              X509_add1_ext_i2d(cert, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
    sk_GENERAL_NAME_free(names);
    ASN1_STRING_free(value);
    return ok;
}

/* The subject is fixed, as a common name holds only 64 bytes. Strict clients want each extension here. */
X509 *ca_mint(const struct ca *ca, const struct host *host, millis now)
{
    X509 *signer = sk_X509_value(ca->chain, 0), *leaf = X509_new();
    if (leaf && describe(leaf, signer, "intercepted by keygate", ca->leaf_key, now, LEAF_LIFETIME) &&
        add_extension(leaf, signer, NID_authority_key_identifier, "keyid,issuer") &&
        add_extension(leaf, signer, NID_basic_constraints, "critical,CA:FALSE") &&
        add_extension(leaf, signer, NID_key_usage, "critical,digitalSignature") &&
        add_extension(leaf, signer, NID_ext_key_usage, "serverAuth") && add_alternative_name(leaf, host) &&
        sign(leaf, ca->key))
        return leaf;
    X509_free(leaf);
    return NULL;
}

bool ca_present(const struct ca *ca, X509 *leaf, SSL *ssl)
{
    return SSL_use_cert_and_key(ssl, leaf, ca->leaf_key, ca->chain, 1) == 1;
}
