#include "support.h"

#include "keygate/base/siphash.h"

#include <endian.h>
#include <openssl/evp.h>

TEST(it_agrees_with_openssl_at_every_length)
{
    struct siphash_key key;
    char message[300];
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (char)(i * 37 + 200);
    for (size_t len = 0; len <= sizeof message; len++) {
        uint64_t expected;
        size_t size = sizeof expected;
        const OSSL_PARAM parameters[] = { OSSL_PARAM_size_t("size", &size), OSSL_PARAM_END };
        memcpy(key.bytes, message + len % 100, sizeof key.bytes);
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, parameters, key.bytes, sizeof key.bytes,
                                  (unsigned char *)message, len, (unsigned char *)&expected, size, NULL));
        assert_int_equal(siphash(&key, (struct slice){ message, len }), le64toh(expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(it_agrees_with_openssl_at_every_length) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
