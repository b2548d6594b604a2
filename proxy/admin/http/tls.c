/* The admin port's certificate. */
#include "internal.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

SSL_CTX *web_tls_new(const struct admin_settings *settings, struct error *error)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    if (!tls) {
        error_format(error, "cannot set up TLS");
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(tls) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(tls, 1);
    bool ok = tls_load_pair(tls, "admin", settings->cert, settings->key, error);
    ERR_clear_error();
    if (ok)
        return tls;
    SSL_CTX_free(tls);
    return NULL;
}

bool web_tls_covers(SSL_CTX *tls, const struct host *host)
{
    X509 *leaf = SSL_CTX_get0_certificate(tls);
    unsigned flags = X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT;
    return (host->is_ip ? X509_check_ip_asc(leaf, host->name, flags)
                        : X509_check_host(leaf, host->name, 0, flags, NULL)) == 1;
}

static bool read_name(const GENERAL_NAME *name, struct host *host)
{
    if (name->type != GEN_DNS)
        return false;
    struct slice text = { (const char *)ASN1_STRING_get0_data(name->d.dNSName),
                          (size_t)ASN1_STRING_length(name->d.dNSName) };
    return !slice_has(text, '*') && host_parse(text, host);
}

void web_tls_first_name(SSL_CTX *tls, struct host *host)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(SSL_CTX_get0_certificate(tls), NID_subject_alt_name, NULL, NULL);
    struct host found;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        if (read_name(sk_GENERAL_NAME_value(names, i), &found)) {
            *host = found;
            break;
        }
    }
    GENERAL_NAMES_free(names);
}
