/* TLS towards sandboxes and towards origins. Ciphers and groups are left to the system's configuration. */
#pragma once

#include "keygate/base/cache.h"
#include "keygate/net/ca.h"
#include "keygate/os/home.h"
#include "keygate/policy/policy.h"

struct client_certificate;

/* Shared by all workers, and replaced on reload. Connections that were made from it outlive it. */
struct tls {
    struct ca *ca;
    SSL_CTX *server, *client;
    SSL_CTX *listener; /* with `listen_cert`; or NULL */
};

/* Whether tls_new() could load these roots. */
MUST_USE bool tls_check_roots(struct strings upstream_ca, struct error *error);
/* Whether tls_load_pair() would work. With no `key`, it looks only at the certificates. */
MUST_USE bool tls_check_pair(const char *setting, const char *cert, const char *key,
                             struct lifetime *lifetime, struct error *error);
/* Makes a server's contexts, with the CA that the settings name, or else the home's own. */
MUST_USE struct tls *tls_new(const struct settings *settings, const struct home *home, struct error *error);
/*
 * Makes a context for a command, fit only for tls_connect(). It trusts the system's roots, and the file
 * `roots` unless that is NULL.
 */
MUST_USE struct tls *tls_new_client(const char *roots, struct error *error);
void tls_free(struct tls *tls);

/* Gives a server its chain and key. Errors name them as the settings `setting`_cert and `setting`_key. */
MUST_USE bool tls_load_pair(SSL_CTX *context, const char *setting, const char *cert, const char *key,
                            struct error *error);
/* The server's side of a new connection. NULL without memory. */
MUST_USE SSL *tls_accept_with(SSL_CTX *context);
/* The TLS that a sandbox speaks to the proxy itself. It needs `tls->listener`. */
MUST_USE SSL *tls_accept_as_proxy(const struct tls *tls);

/* A connection that completes only if the origin proves to be `host`. NULL if there is no memory. */
MUST_USE SSL *tls_connect(const struct tls *tls, const struct host *host, bool offers_h2);
/* Has a tls_connect() trust the certificates in this PEM text, and no others. False without memory. */
MUST_USE bool tls_trust_only(SSL *ssl, struct slice roots);
/* Has a tls_connect() present the certificate if the origin asks for one, once the origin is verified. */
MUST_USE bool tls_offer_certificate(SSL *ssl, const struct client_certificate *certificate);
/* Whether it has been given one. */
bool tls_offers_certificate(const SSL *ssl);
/* Whether a finished handshake left out the certificate that was asked for, as it does one that cannot sign
 * as the origin demands. */
bool tls_withheld_certificate(SSL *ssl);
/* Whether the handshake chose HTTP/2. It works on either side. */
bool tls_speaks_h2(const SSL *ssl);
/* Whether the origin of a tls_connect() asked for a client certificate. `ssl` may be NULL. */
bool tls_was_asked_for_certificate(const SSL *ssl);
/* Why the origin's certificate was refused, or NULL if it was not. */
const char *tls_verify_failure(const SSL *ssl);

/*
 * The TLS inside a sandbox's tunnel. `choose_leaf` runs in every handshake, as sessions are never resumed,
 * and returns 1 to go on.
 */
MUST_USE SSL *tls_accept(const struct tls *tls, int (*choose_leaf)(SSL *ssl, void *context), void *context);
/* The name that the client asked for, or an empty slice. */
struct slice tls_server_name(const SSL *ssl);

/* An empty cache for one worker's leaf certificates. Clear it when the CA changes. */
struct cache tls_leaf_cache(void);
/* Makes `ssl` present a leaf for `host`, from the cache or newly signed. */
MUST_USE bool tls_present_leaf(const struct tls *tls, struct cache *leaves, const struct host *host,
                               SSL *ssl);

/*
 * Has OpenSSL take its record buffers, which it allocates for every read and write, from base/recycle.h. It
 * has no effect once OpenSSL has allocated anything.
 */
void tls_recycle_buffers(void);
