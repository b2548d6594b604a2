#include "keygate/net/tls.h"

#include "keygate/base/recycle.h"
#include "keygate/keys/client_certificate.h"
#include "keygate/os/clock.h"

#include <malloc.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

enum { LEAVES_CACHED = 2048 };

#define ALPN_H2 "\x02h2"
static const unsigned char protocols[] = ALPN_H2 "\x08http/1.1";

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, void *context)
{
    (void)ssl;
    (void)context;
    unsigned char *match;
    if (SSL_select_next_proto(&match, chosen_len, protocols, sizeof protocols - 1, offered, offered_len) !=
        OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_NOACK;
    *chosen = match;
    return SSL_TLSEXT_ERR_OK;
}

/*
 * Resumption is off on both sides: it would skip the checks of the name, and carry a client certificate's
 * authority over to another connection. Pooling saves more.
 */
static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static bool load_roots(SSL_CTX *context, const char *setting, struct strings extra, struct error *error)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_verify_paths(context);
    for (size_t i = 0; i < extra.count; i++) {
        if (!file_exists(extra.items[i]))
            return FAIL_ERRNO(error, "cannot read %s %s", setting, extra.items[i]);
        if (SSL_CTX_load_verify_file(context, extra.items[i]) != 1)
            return FAIL(error, "%s %s cannot be read as PEM certificates", setting, extra.items[i]);
    }
    return true;
}

static bool load_chain(SSL_CTX *context, const char *setting, const char *cert, struct error *error)
{
    return SSL_CTX_use_certificate_chain_file(context, cert) == 1 ||
           FAIL(error, "%s_cert %s cannot be read as PEM certificates", setting, cert);
}

bool tls_load_pair(SSL_CTX *context, const char *setting, const char *cert, const char *key,
                   struct error *error)
{
    static char no_passphrase[] = ""; /* or OpenSSL would stop the control thread to ask for one */
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    if (!file_exists(cert))
        return FAIL_ERRNO(error, "cannot read %s_cert %s", setting, cert);
    if (!file_exists(key))
        return FAIL_ERRNO(error, "cannot read %s_key %s", setting, key);
    if (!load_chain(context, setting, cert, error))
        return false;
    return (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(context) == 1) ||
           FAIL(error, "%s_key %s cannot be read as the unencrypted PEM key of %s_cert", setting, key,
                setting);
}

/* It offers no ALPN, so a client speaks HTTP/1.1 to the proxy. The caller frees `*context` in any case. */
static bool load_listener(const struct settings *settings, SSL_CTX **context, struct error *error)
{
    if (!settings->listen_cert)
        return true;
    *context = new_context(TLS_server_method());
    return (*context || FAIL(error, "cannot set up TLS")) &&
           tls_load_pair(*context, "listen", settings->listen_cert, settings->listen_key, error);
}

bool tls_check_roots(struct strings upstream_ca, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    bool ok = (context || FAIL(error, "cannot set up TLS")) &&
              load_roots(context, "upstream_ca", upstream_ca, error);
    SSL_CTX_free(context);
    return ok;
}

bool tls_check_pair(const char *setting, const char *cert, const char *key, struct lifetime *lifetime,
                    struct error *error)
{
    SSL_CTX *context = new_context(TLS_server_method());
    bool ok =
        (context || FAIL(error, "cannot set up TLS")) &&
        (key ? tls_load_pair(context, setting, cert, key, error) : load_chain(context, setting, cert, error));
    *lifetime = lifetime_of_server(context);
    SSL_CTX_free(context);
    return ok;
}

static struct ca *load_ca(const struct settings *settings, const struct home *home, struct error *error)
{
    return settings->ca_cert
               ? ca_load(settings->ca_cert, settings->ca_key, error)
               : ca_load(home_file(home, HOME_CA_CERT).text, home_file(home, HOME_CA_KEY).text, error);
}

struct tls *tls_new(const struct settings *settings, const struct home *home, struct error *error)
{
    struct tls *tls = calloc(1, sizeof *tls);
    bool ok = ((tls && (tls->server = new_context(TLS_server_method())) &&
                (tls->client = new_context(TLS_client_method()))) ||
               FAIL(error, "cannot set up TLS")) &&
              load_roots(tls->client, "upstream_ca", settings->upstream_ca, error) &&
              load_listener(settings, &tls->listener, error) && (tls->ca = load_ca(settings, home, error));
    ERR_clear_error();
    if (!ok) {
        tls_free(tls);
        return NULL;
    }
    SSL_CTX_set_alpn_select_cb(tls->server, choose_protocol, NULL);
    return tls;
}

struct tls *tls_new_client(const char *roots, struct error *error)
{
    struct tls *tls = calloc(1, sizeof *tls);
    bool ok =
        ((tls && (tls->client = new_context(TLS_client_method()))) || FAIL(error, "cannot set up TLS")) &&
        load_roots(tls->client, "--server-ca", (struct strings){ .items = &roots, .count = roots != NULL },
                   error);
    ERR_clear_error();
    if (ok)
        return tls;
    tls_free(tls);
    return NULL;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    ca_free(tls->ca);
    SSL_CTX_free(tls->server);
    SSL_CTX_free(tls->client);
    SSL_CTX_free(tls->listener);
    free(tls);
}

/* OpenSSL calls it on a client only when the server has asked for a certificate. */
static int note_certificate_request(SSL *ssl, void *context)
{
    (void)context;
    return SSL_set_app_data(ssl, ssl);
}

bool tls_was_asked_for_certificate(const SSL *ssl)
{
    return ssl && SSL_get_app_data(ssl) != NULL;
}

/* Since OpenSSL 3.2 taking a side allocates. A failure shows only in the error queue, and would crash later.
 */
static SSL *new_connection(SSL_CTX *context, void (*take_side)(SSL *ssl))
{
    SSL *ssl = SSL_new(context);
    if (!ssl)
        return NULL;
    ERR_clear_error();
    take_side(ssl);
    if (ERR_peek_error() == 0)
        return ssl;
    SSL_free(ssl);
    ERR_clear_error();
    return NULL;
}

SSL *tls_accept_with(SSL_CTX *context)
{
    return new_connection(context, SSL_set_accept_state);
}

SSL *tls_connect(const struct tls *tls, const struct host *host, bool offers_h2)
{
    unsigned skipped = offers_h2 ? 0 : sizeof ALPN_H2 - 1;
    SSL *ssl = new_connection(tls->client, SSL_set_connect_state);
    if (!ssl ||
        SSL_set_alpn_protos(ssl, protocols + skipped, (unsigned)sizeof protocols - 1 - skipped) != 0) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_cert_cb(ssl, note_certificate_request, NULL);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    struct host named = *host; /* OpenSSL's macro wants a pointer that is not const */
    if (host->is_ip ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host->name) == 1
                    : SSL_set1_host(ssl, host->name) == 1 && SSL_set_tlsext_host_name(ssl, named.name) == 1)
        return ssl;
    SSL_free(ssl);
    return NULL;
}

bool tls_trust_only(SSL *ssl, struct slice roots)
{
    BIO *text = BIO_new_mem_buf(roots.ptr, (int)roots.len);
    X509_STORE *store = X509_STORE_new();
    bool ok = text && store;
    for (X509 *root; ok && (root = PEM_read_bio_X509(text, NULL, NULL, NULL)); X509_free(root))
        ok = X509_STORE_add_cert(store, root) == 1;
    ok = ok && SSL_set1_verify_cert_store(ssl, store) == 1;
    X509_STORE_free(store);
    BIO_free(text);
    ERR_clear_error();
    return ok;
}

bool tls_offer_certificate(SSL *ssl, const struct client_certificate *certificate)
{
    /* An origin may ask only once it has seen the path. Every request on the connection may present it. */
    SSL_set_post_handshake_auth(ssl, 1);
    bool ok = SSL_use_cert_and_key(ssl, certificate->leaf, certificate->key, certificate->chain, 1) == 1;
    ERR_clear_error();
    return ok;
}

bool tls_offers_certificate(const SSL *ssl)
{
    return ssl && SSL_get_certificate(ssl) != NULL;
}

bool tls_withheld_certificate(SSL *ssl)
{
    int signature;
    return tls_offers_certificate(ssl) && tls_was_asked_for_certificate(ssl) &&
           SSL_get_signature_type_nid(ssl, &signature) != 1;
}

bool tls_speaks_h2(const SSL *ssl)
{
    const unsigned char *name;
    unsigned len;
    SSL_get0_alpn_selected(ssl, &name, &len);
    return slice_equal((struct slice){ (const char *)name, len }, SLICE("h2"));
}

const char *tls_verify_failure(const SSL *ssl)
{
    switch (SSL_get_verify_result(ssl)) {
    case X509_V_OK:
        return NULL;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return "the origin's certificate is for another host";
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return "the origin's certificate has expired or is not valid yet";
    default:
        return "the origin's certificate is not from a CA that the system or upstream_ca trusts";
    }
}

SSL *tls_accept(const struct tls *tls, int (*choose_leaf)(SSL *ssl, void *context), void *context)
{
    SSL *ssl = tls_accept_with(tls->server);
    if (ssl)
        SSL_set_cert_cb(ssl, choose_leaf, context);
    return ssl;
}

SSL *tls_accept_as_proxy(const struct tls *tls)
{
    return tls_accept_with(tls->listener);
}

struct slice tls_server_name(const SSL *ssl)
{
    return slice_of(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
}

static void release_leaf(void *leaf)
{
    X509_free(leaf);
}

struct cache tls_leaf_cache(void)
{
    return (struct cache){ .capacity = LEAVES_CACHED, .release = release_leaf };
}

bool tls_present_leaf(const struct tls *tls, struct cache *leaves, const struct host *host, SSL *ssl)
{
    millis now = clock_wall();
    X509 *leaf = cache_get(leaves, slice_of(host->name), now);
    if (leaf)
        return ca_present(tls->ca, leaf, ssl);
    leaf = ca_mint(tls->ca, host, now);
    if (!leaf)
        return false;
    bool ok = ca_present(tls->ca, leaf, ssl);
    cache_put(leaves, slice_of(host->name), leaf, now, LEAF_REUSE);
    return ok;
}

/* Its smaller blocks mostly last as long as their connection, so rounding their sizes up would be a waste. */
enum { RECORD_BUFFER_MIN = 16 * 1024 };

static void *allocate(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    if (size == 0)
        return NULL;
    return size >= RECORD_BUFFER_MIN ? recycle_malloc(size) : malloc(size);
}

static void deallocate(void *memory, const char *file, int line)
{
    (void)file;
    (void)line;
    if (malloc_usable_size(memory) >= RECORD_BUFFER_MIN)
        recycle_free_any(memory);
    else
        free(memory);
}

static void *reallocate(void *memory, size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    if (size > 0)
        return realloc(memory, size);
    free(memory);
    return NULL;
}

void tls_recycle_buffers(void)
{
    if (IS_RECYCLING)
        CRYPTO_set_mem_functions(allocate, reallocate, deallocate);
}
