#include "support.h"

#include "keygate/base/encoding.h"

TEST(base64_gives_the_vectors_of_rfc_4648)
{
    static const char *const encoded[] = { "", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy" };
    struct buffer out = { 0 };
    for (size_t i = 0; i < COUNT_OF(encoded); i++) {
        struct slice plain = slice_head(SLICE("foobar"), i);
        base64_encode(plain, &out);
        CHECK_WRITTEN(&out, encoded[i]);
        CHECK(base64_decode(slice_of(encoded[i]), &out) && slice_equal(buffer_slice(&out), plain),
              encoded[i]);
        buffer_free(&out);
    }
}

TEST(base64_forgives_only_missing_padding)
{
    static const char *const bad[] = { "Z", "Zg=a", "Zm 9v", "Zm-_", "Z===" };
    struct buffer out = { 0 };
    assert_true(base64_decode(SLICE("Zg"), &out));
    CHECK_WRITTEN(&out, "f");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!base64_decode(slice_of(bad[i]), &out), bad[i]);
    buffer_free(&out);
}

TEST(percent_escapes_go_both_ways)
{
    struct buffer out = { 0 };
    percent_encode(SLICE("a+b&c=d ~:\xff\0"), ":", &out);
    CHECK_WRITTEN(&out, "a%2Bb%26c%3Dd%20~:%FF%00");
    percent_decode(SLICE("%41+%2b%zz%4"), &out);
    CHECK_WRITTEN(&out, "A++%zz%4");
    percent_decode_form(SLICE("a+%2b"), &out);
    CHECK_WRITTEN(&out, "a +");
}

TEST(utf8_follows_rfc_3629)
{
    static const char *const bad[] = { "\x80",         "\xc0\xae",         "\xe0\x80\xae",
                                       "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!utf8_is_valid(slice_of(bad[i])), bad[i]);
    struct buffer out = { 0 };
    utf8_encode(0x391, &out);
    utf8_encode(0x2262, &out);
    utf8_encode(0x233b4, &out);
    assert_true(utf8_is_valid(buffer_slice(&out)));
    CHECK_WRITTEN(&out, "\xce\x91\xe2\x89\xa2\xf0\xa3\x8e\xb4");
}

TEST(terminal_text_holds_no_controls)
{
    struct buffer out = { 0 };
    terminal_escape(SLICE("\"a\x1b[2J\n\xc2\x9b"), &out);
    CHECK_WRITTEN(&out, "\"a\\u001b[2J\\u000a\\u009b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_gives_the_vectors_of_rfc_4648),
        cmocka_unit_test(base64_forgives_only_missing_padding),
        cmocka_unit_test(percent_escapes_go_both_ways),
        cmocka_unit_test(utf8_follows_rfc_3629),
        cmocka_unit_test(terminal_text_holds_no_controls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
