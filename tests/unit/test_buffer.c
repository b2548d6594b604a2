#include "support.h"

TEST(a_write_past_the_cap_fails_until_truncated)
{
    struct buffer buffer = { .cap = 4 };
    buffer_add_text(&buffer, "abc");
    buffer_add_text(&buffer, "de");
    buffer_add_byte(&buffer, 'f');
    assert_true(buffer.failed);
    assert_string_equal(buffer_string(&buffer), "");
    buffer_truncate(&buffer, 3);
    buffer_add_byte(&buffer, 'g');
    CHECK_WRITTEN(&buffer, "abcg");
}

TEST(consumed_bytes_make_room)
{
    struct buffer buffer = { .cap = 4 };
    buffer_add_text(&buffer, "abcd");
    buffer_consume(&buffer, 3);
    buffer_add_number(&buffer, 123);
    CHECK_WRITTEN(&buffer, "d123");
    assert_int_equal(buffer.cap, 4);
}

TEST(a_size_that_would_overflow_is_refused)
{
    struct buffer buffer = { .cap = SIZE_MAX };
    buffer_add_number(&buffer, UINT64_MAX);
    assert_null(buffer_reserve(&buffer, SIZE_MAX));
    CHECK_WRITTEN(&buffer, "18446744073709551615");
}

TEST(a_buffer_that_receives_a_key_becomes_sensitive)
{
    struct secret *key = secret_new(SLICE("made-up-key"));
    struct buffer buffer = { 0 };
    secret_append_to(key, &buffer);
    assert_true(buffer.sensitive);
    CHECK_WRITTEN(&buffer, "made-up-key");
    secret_free(key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_past_the_cap_fails_until_truncated),
        cmocka_unit_test(consumed_bytes_make_room),
        cmocka_unit_test(a_size_that_would_overflow_is_refused),
        cmocka_unit_test(a_buffer_that_receives_a_key_becomes_sensitive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
