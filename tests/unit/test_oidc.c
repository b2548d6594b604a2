#include "support.h"

#include "keygate/base/encoding.h"
#include "keygate/keys/oidc.h"

#define HEADER "{\"alg\":\"ES256\"}"

/* Why a token of these parts is refused 1000 seconds after the epoch, or "". */
static const char *fault_of(const char *header, const char *claims)
{
    struct buffer text = { 0 };
    struct oidc_token token;
    base64url_encode(slice_of(header), &text);
    buffer_add_byte(&text, '.');
    base64url_encode(slice_of(claims), &text);
    buffer_add_text(&text, ".AAAA");
    const char *fault = oidc_token_read(buffer_slice(&text), &token);
    if (!fault)
        fault = oidc_token_check_claims(&token, 1000 * SECOND);
    oidc_token_free(&token);
    buffer_free(&text);
    return fault ? fault : "";
}

TEST(a_header_in_doubt_is_refused)
{
    static const char *const refused[] = {
        "{}",
        "[]",
        "{\"alg\":\"None\"}",
        "{\"alg\":\"HS512\"}",
        "{\"alg\":\"es256\"}",
        "{\"alg\":[\"ES256\"]}",
        "{\"alg\":\"none\",\"alg\":\"ES256\"}",
        "{\"alg\":\"ES256\",\"kid\":1}",
        "{\"alg\":\"ES256\",\"jwk\":{}}",
        "{\"alg\":\"ES256\",\"x5u\":\"\"}",
        "{\"alg\":\"ES256\",\"typ\":\"logout+jwt\"}",
    };
    const char *claims = "{\"sub\":\"a\",\"iat\":900,\"exp\":2000}";
    assert_string_equal(fault_of("{\"alg\":\"PS512\",\"typ\":\"application/at+jwt\"}", claims), "");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_string_not_equal(fault_of(refused[i], claims), "");
}

TEST(times_have_thirty_seconds_of_leeway)
{
    static const char *const rows[][2] = {
        { "{\"sub\":\"a\",\"iat\":1030,\"nbf\":1030,\"exp\":970.5}", "" },
        { "{\"sub\":\"a\",\"iat\":900,\"exp\":970}", "it has expired" },
        { "{\"sub\":\"a\",\"iat\":1031,\"exp\":2000}", "it was issued in the future" },
        { "{\"sub\":\"a\",\"iat\":900,\"nbf\":1031,\"exp\":2000}", "it is not valid yet" },
        { "{\"sub\":\"a\",\"iat\":900,\"nbf\":1e300,\"exp\":2000}", "it is not valid yet" },
        { "{\"sub\":\"a\",\"iat\":900,\"exp\":1e300}", "it lacks the time 'exp' or 'iat'" },
        { "{\"sub\":\"a\",\"iat\":900,\"exp\":\"2000\"}", "it lacks the time 'exp' or 'iat'" },
        { "{\"sub\":\"a\\n\",\"iat\":900,\"exp\":2000}",
          "its 'sub' is not from 1 to 255 characters of ASCII" },
        { "{\"sub\":\"a\\u0000b\",\"iat\":900,\"exp\":2000}", "it is not a JWT" },
        { "{\"sub\":\"a\",\"sub\":\"b\",\"iat\":900,\"exp\":2000}", "it is not a JWT" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_string_equal(fault_of(HEADER, rows[i][0]), rows[i][1]);
}

/* How many keys are taken from a set of one, which has these fields and a member of `size` bytes. */
static size_t keys_taken(const char *fields, const char *member, size_t size)
{
    char bytes[2048];
    struct buffer text = { 0 };
    struct oidc_keys keys = { .count = 0 };
    struct error error;
    memset(bytes, 0xff, sizeof bytes);
    buffer_printf(&text, "{\"keys\":[{%s,\"%s\":\"", fields, member);
    base64url_encode((struct slice){ bytes, size }, &text);
    buffer_add_text(&text, "\"}]}");
    json_t *document = view_parse(buffer_slice(&text), 0, NULL);
    assert_true(oidc_keys_read(document, &keys, &error));
    size_t count = keys.count;
    oidc_keys_free(&keys);
    json_decref(document);
    buffer_free(&text);
    return count;
}

#define RSA_KEY "\"kty\":\"RSA\",\"e\":\"AQAB\""

TEST(weak_and_foreign_keys_are_passed_over)
{
    assert_int_equal(keys_taken(RSA_KEY, "n", 256), 1);
    assert_int_equal(keys_taken(RSA_KEY, "n", 255), 0);
    assert_int_equal(keys_taken(RSA_KEY, "n", 1025), 0);
    assert_int_equal(keys_taken("\"kty\":\"RSA\",\"e\":\"AQ\"", "n", 256), 0);
    assert_int_equal(keys_taken(RSA_KEY ",\"use\":\"enc\"", "n", 256), 0);
    assert_int_equal(keys_taken(RSA_KEY ",\"key_ops\":[\"encrypt\"]", "n", 256), 0);
    assert_int_equal(keys_taken(RSA_KEY ",\"d\":\"AQ\"", "n", 256), 0);
    assert_int_equal(keys_taken("\"kty\":\"oct\"", "k", 32), 0);
    assert_int_equal(keys_taken("\"kty\":\"EC\",\"crv\":\"P-256\",\"x\":\"AQ\"", "y", 31), 0);
    assert_int_equal(keys_taken("\"kty\":\"OKP\",\"crv\":\"X25519\"", "x", 32), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_in_doubt_is_refused),
        cmocka_unit_test(times_have_thirty_seconds_of_leeway),
        cmocka_unit_test(weak_and_foreign_keys_are_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
