#include "support.h"

TEST(a_cursor_that_fails_stays_where_it_was)
{
    struct slice rest = SLICE("ab:cd"), taken;
    assert_false(slice_take(&rest, 6, &taken));
    assert_false(slice_take_until(&rest, ';', &taken));
    assert_false(slice_skip(&rest, SLICE("AB")));
    CHECK_TEXT(rest, "ab:cd");
}

TEST(cursors_move_past_what_they_take)
{
    struct slice rest = SLICE("ab:cd");
    assert_true(slice_skip_nocase(&rest, SLICE("A")));
    CHECK_TEXT(slice_next(&rest, ':'), "b");
    CHECK_TEXT(slice_next(&rest, ':'), "cd");
    assert_int_equal(rest.len, 0);
}

TEST(numbers_are_plain_digits_that_fit)
{
    static const char *const bad[] = { "", "+3", "-1", " 1", "1 ", "0x1", "1.0", "18446744073709551616" };
    uint64_t number = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!slice_to_number(slice_of(bad[i]), UINT64_MAX, &number), bad[i]);
    assert_false(slice_to_number(SLICE("256"), 255, &number));
    assert_true(slice_to_number(SLICE("18446744073709551615"), UINT64_MAX, &number));
    assert_int_equal(number, UINT64_MAX);
}

TEST(a_string_is_never_cut_short)
{
    char out[4];
    assert_false(slice_to_string(SLICE("abcd"), out, sizeof out));
    assert_false(slice_to_string(SLICE("a\0b"), out, sizeof out));
    assert_true(slice_to_string(SLICE("abc"), out, sizeof out));
    assert_string_equal(out, "abc");
}

TEST(trimming_takes_only_spaces_and_tabs)
{
    CHECK_TEXT(slice_trim(SLICE(" \ta b\r ")), "a b\r");
    CHECK_TEXT(slice_trim(slice_of(NULL)), "");
}

TEST(each_byte_is_judged_alike_wherever_it_stands)
{
    for (size_t len = 1; len <= 17; len++) {
        for (size_t at = 0; at < len * 256; at++) {
            char text[17], byte = (char)(at / len);
            memset(text, at % 2 ? '~' : ' ', len);
            text[at % len] = byte;
            struct slice slice = { text, len };
            bool is_printable = byte >= ' ' && byte <= '~';
            assert_int_equal(slice_is_printable(slice), is_printable);
            assert_int_equal(slice_is_quotable(slice), is_printable && byte != '"' && byte != '\\');
            assert_int_equal(is_field_value(slice), is_printable || byte == '\t' || at / len >= 0x80);
            assert_int_equal(is_token((struct slice){ &byte, 1 }),
                             ascii_is_alnum(byte) || ascii_is_one_of(byte, "!#$%&'*+-.^_`|~"));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cursor_that_fails_stays_where_it_was),
        cmocka_unit_test(cursors_move_past_what_they_take),
        cmocka_unit_test(numbers_are_plain_digits_that_fit),
        cmocka_unit_test(a_string_is_never_cut_short),
        cmocka_unit_test(each_byte_is_judged_alike_wherever_it_stands),
        cmocka_unit_test(trimming_takes_only_spaces_and_tabs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
