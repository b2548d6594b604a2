#include "support.h"

#include "keygate/base/charset.h"
#include "keygate/inspect/text.h"

TEST(a_byte_order_mark_says_which_utf16_it_is)
{
    const struct slice files[] = { SLICE("\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\x11\xdd"),
                                   SLICE("\xfe\xff\0\xe9\0\r\0\n\xd8\x3d\xdd\x11") };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct buffer text = { 0 };
        struct error error;
        CHECK(text_file_decode(files[i], &text, &error), error.text);
        CHECK_WRITTEN(&text, "\xc3\xa9\n\xf0\x9f\x94\x91");
    }
}

TEST(a_file_that_cannot_be_decoded_has_a_cause_and_a_line)
{
    const struct {
        struct slice file;
        const char *cause;
        unsigned line;
    } rows[] = {
        { SLICE("x\0\n\0"), "without a byte order mark", 1 },
        { SLICE("\0x\0\n"), "without a byte order mark", 1 },
        { SLICE("x\ry\r\nz\0"), "NUL", 3 },
        { SLICE("\xff\xfe\0\0x\0\0\0"), "NUL", 1 },
        { SLICE("\xff\xfex\0\n\0y"), "not valid UTF-16", 2 },
        { SLICE("\xff\xfex\0\n\0\x3d\xd8y\0"), "not valid UTF-16", 2 },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer text = { 0 };
        struct error error;
        CHECK(!text_file_decode(rows[i].file, &text, &error), rows[i].cause);
        CHECK(contains(slice_of(error.text), rows[i].cause), error.text);
        assert_int_equal(text_file_fault_line(buffer_slice(&text)), rows[i].line);
        buffer_free(&text);
    }
}

TEST(long_text_is_converted_whole)
{
    struct buffer bytes = { 0 }, expected = { 0 }, text = { 0 };
    add_repeated(&bytes, "x\x80", 1000);
    add_repeated(&expected, "x\xe2\x82\xac", 1000);
    assert_true(text_write_from(SLICE("Latin1"), buffer_slice(&bytes), &text));
    CHECK_WRITTEN(&text, buffer_string(&expected));
    buffer_free(&bytes);
    buffer_free(&expected);
}

TEST(mail_that_is_not_in_its_charset_is_shown_to_its_end_and_doubted)
{
    const struct slice texts[] = { SLICE("x\x81y"), SLICE("x\0y") };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct buffer text = { 0 };
        assert_false(text_write_from(SLICE("windows-1252"), texts[i], &text));
        CHECK_WRITTEN(&text, "x\xef\xbf\xbdy");
    }
}

TEST(a_byte_that_windows_1252_lacks_spoils_only_itself)
{
    struct buffer text = { 0 };
    assert_false(text_write_from(SLICE("iso-8859-1"), SLICE("\xfc \x81 \x80"), &text));
    CHECK_WRITTEN(&text, "\xc3\xbc \xef\xbf\xbd \xe2\x82\xac");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_byte_that_windows_1252_lacks_spoils_only_itself),
        cmocka_unit_test(a_byte_order_mark_says_which_utf16_it_is),
        cmocka_unit_test(a_file_that_cannot_be_decoded_has_a_cause_and_a_line),
        cmocka_unit_test(long_text_is_converted_whole),
        cmocka_unit_test(mail_that_is_not_in_its_charset_is_shown_to_its_end_and_doubted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
