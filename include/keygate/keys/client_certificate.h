/* The secret of `type = client-certificate`, ready for a TLS handshake. */
#pragma once

#include "keygate/base/units.h"

#include <openssl/x509.h>

struct client_certificate {
    X509 *leaf;
    STACK_OF(X509) * chain; /* what follows the leaf, its issuer first */
    EVP_PKEY *key;
    /* Given when it is put in force. It is never 0 then, and the process never gives it again. */
    uint64_t id;
};

/* Takes NULL. A connection that presents it has references of its own. */
void client_certificate_free(struct client_certificate *certificate);
