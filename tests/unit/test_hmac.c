#include "support.h"

#include <openssl/hmac.h>

TEST(it_agrees_with_openssl_at_every_length)
{
    char text[300] = "purpose";
    size_t start = sizeof "purpose";
    struct digest key;
    for (size_t i = start; i < sizeof text; i++)
        text[i] = (char)(i * 7);
    for (size_t len = start; len <= sizeof text; len++) {
        for (size_t i = 0; i < COUNT_OF(key.bytes); i++)
            key.bytes[i] = (char)(len + i * 31);
        unsigned char expected[DIGEST_SIZE];
        assert_non_null(
            HMAC(EVP_sha256(), key.bytes, DIGEST_SIZE, (unsigned char *)text, len, expected, NULL));
        struct digest actual = hmac(&key, "purpose", (struct slice){ text + start, len - start });
        assert_memory_equal(actual.bytes, expected, DIGEST_SIZE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_openssl_at_every_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
