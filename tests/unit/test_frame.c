#include "support.h"

TEST(basic_is_read_as_either_field_and_written_back)
{
    struct slice value = SLICE("Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="); /* RFC 7617, section 2 */
    static const char *const keys[] = { "QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "Aladdin", "open sesame" };
    struct buffer scratch = { 0 }, out = { 0 };
    struct framing framings[FRAMINGS_MAX];
    assert_int_equal(frame_read(value, &scratch, framings), COUNT_OF(keys));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        CHECK_TEXT(framings[i].key, keys[i]);
        frame_write(&framings[i].frame, framings[i].key, &out);
        CHECK_WRITTEN(&out, value.ptr);
    }
    buffer_free(&scratch);
}

TEST(a_template_has_one_whole_slot)
{
    static const char *const good[][2] = { { "{}", "k" },
                                           { "Bearer {}", "Bearer k" },
                                           { "ApiKey u:{}", "ApiKey u:k" },
                                           { "Token token=\"{}\"", "Token token=\"k\"" },
                                           { "Basic u:{}", "Basic dTpr" },
                                           { "Basic {}:", "Basic azo=" } };
    static const char *const bad[] = {
        "",           "Bearer",   "Bearer x{}",   "a b {}",         "{}{}", "Basic {}:{}",
        "Basic u={}", "a b u:{}", "Token a b={}", "Token a={},b={}"
    };
    struct frame frame;
    struct buffer out = { 0 };
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        CHECK(frame_parse_template(slice_of(good[i][0]), &frame), good[i][0]);
        frame_write(&frame, SLICE("k"), &out);
        CHECK_WRITTEN(&out, good[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(!frame_parse_template(slice_of(bad[i]), &frame), bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(basic_is_read_as_either_field_and_written_back),
        cmocka_unit_test(a_template_has_one_whole_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
