#include "support.h"

#include "keygate/net/tls.h"

#include <openssl/ssl.h>
#include <stdlib.h>

static long countdown; /* the allocation that takes it from 1 to 0 fails */

static void *allocate(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    return countdown > 0 && --countdown == 0 ? NULL : malloc(size);
}

/* Whether the connection was made. If so, it must bear being used. */
static bool try_connection(SSL_CTX *context, long failing)
{
    BIO *bio = BIO_new(BIO_s_null());
    countdown = failing;
    SSL *ssl = tls_accept_with(context);
    long left = countdown;
    countdown = 0;
    if (ssl)
        SSL_set_bio(ssl, bio, bio);
    else
        BIO_free(bio);
    bool is_made = ssl != NULL;
    SSL_free(ssl);
    countdown = left;
    return is_made;
}

TEST(a_connection_is_whole_or_absent_whichever_allocation_fails)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    assert_true(try_connection(context, 0));
    int refused = 0;
    for (long failing = 1; countdown == 0; failing++)
        refused += !try_connection(context, failing);
    countdown = 0;
    assert_true(refused > 0);
    assert_true(try_connection(context, 0));
    SSL_CTX_free(context);
}

int main(void)
{
    if (!CRYPTO_set_mem_functions(allocate, NULL, NULL))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_connection_is_whole_or_absent_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
