/* The time in which a certificate is valid. */
#pragma once

#include "keygate/base/units.h"

#include <openssl/types.h>

/* A zeroed one stands for no certificate. */
struct lifetime {
    millis from, until;
};

struct lifetime lifetime_of(const X509 *certificate);
/* The lifetime of the certificate that a server presents. `server` may be NULL. */
struct lifetime lifetime_of_server(const SSL_CTX *server);

static inline bool lifetime_is_over(struct lifetime lifetime, millis now)
{
    return lifetime.until != 0 && now >= lifetime.until;
}
