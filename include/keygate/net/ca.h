/* The certificate authority that sandboxes trust, and the leaves that it signs for each host. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/error.h"
#include "keygate/base/units.h"
#include "keygate/http/host.h"
#include "keygate/net/lifetime.h"

#include <openssl/types.h>

/* A leaf is valid for a good while longer than this, so it can be cached this long. */
#define LEAF_REUSE DAY

struct ca;

/* Makes a self-signed CA, as PEM. */
MUST_USE bool ca_make(struct buffer *certificate, struct buffer *key_text, struct error *error);
/* Makes a self-signed CA, in two files. */
MUST_USE bool ca_create(const char *cert_path, const char *key_path, struct error *error);
/* The certificate file holds the signer, then any certificates above it. */
MUST_USE struct ca *ca_load(const char *cert_path, const char *key_path, struct error *error);
void ca_free(struct ca *ca);
/* The lifetime of whichever certificate in the chain expires first. */
struct lifetime ca_lifetime(const struct ca *ca);
/* Whether ca_load() would work. With no `key_path`, it looks only at the certificates. */
MUST_USE bool ca_check(const char *cert_path, const char *key_path, struct lifetime *lifetime,
                       struct error *error);

/* Writes the top of the chain and the PEM of `others`, alone and after the system's roots, into the folder
 * that sandboxes may see. */
MUST_USE bool ca_publish(const struct ca *ca, struct slice others, const char *folder, struct error *error);

/* The same for the certificates in `text`, which a server elsewhere sent. */
MUST_USE bool ca_publish_foreign(struct slice text, const char *folder, struct error *error);

/* Signs a leaf for `host`. NULL on failure. Any thread may call it. */
MUST_USE X509 *ca_mint(const struct ca *ca, const struct host *host, millis now);
/* Makes a connection present `leaf` and the chain above it. */
MUST_USE bool ca_present(const struct ca *ca, X509 *leaf, SSL *ssl);
