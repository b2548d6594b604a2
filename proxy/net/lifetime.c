#include "keygate/net/lifetime.h"

#include <openssl/ssl.h>

/* A time that cannot be read counts as long past, as it does for a client. */
static millis read_time(const ASN1_TIME *written)
{
    struct tm time;
    return ASN1_TIME_to_tm(written, &time) == 1 ? millis_max((millis)timegm(&time) * SECOND, 1) : 1;
}

struct lifetime lifetime_of(const X509 *certificate)
{
    return (struct lifetime){ read_time(X509_get0_notBefore(certificate)),
                              read_time(X509_get0_notAfter(certificate)) };
}

struct lifetime lifetime_of_server(const SSL_CTX *server)
{
    const X509 *certificate = server ? SSL_CTX_get0_certificate(server) : NULL;
    return certificate ? lifetime_of(certificate) : (struct lifetime){ 0 };
}
