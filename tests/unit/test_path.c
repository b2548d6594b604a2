#include "support.h"

TEST(dot_segments_backslashes_and_nul_are_refused_in_any_encoding)
{
    static const char *const rows[] = {
        "/pub/../x",   "/pub/.",          "/pub/%2e%2E/x",   "/pub/..%2fx", "/pub/%252e%252e/x",
        "/pub/..;a/x", "/%c0%ae%c0%ae/x", "/a\\b",           "/a%5cb",      "/a%00",
        "/a%",         "/a%u002e",        "/%25252525252e/x"
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(path_check(slice_of(rows[i])).code == REFUSAL_AMBIGUOUS_PATH, rows[i]);
}

TEST(ordinary_paths_pass)
{
    static const char *const rows[] = { "/",      "/@scope%2fname", "/.well-known/a",
                                        "/a...b", "/100%25",        "/caf%C3%A9" };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(path_check(slice_of(rows[i])).code == REFUSAL_NONE, rows[i]);
}

TEST(each_step_changes_only_its_own_part)
{
    static const struct {
        unsigned steps;
        const char *reading;
    } rows[] = {
        { 0, "/%61//b%2Fc;p/ " },
        { PATH_DECODE, "/a//b%2Fc;p/ " },
        { PATH_SPLIT_ESCAPED, "/%61//b/c;p/ " },
        { PATH_DROP_PARAMETERS, "/%61//b%2Fc/ " },
        { PATH_MERGE_SLASHES, "/%61/b%2Fc;p/ " },
        { PATH_READINGS - 1, "/a/b/c/ " },
    };
    struct slice path = SLICE("/%61//b%2fc;p/%20");
    struct buffer out = { 0 };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        path_read(path, rows[i].steps, &out);
        CHECK_WRITTEN(&out, rows[i].reading);
    }
    assert_int_equal(path_ambiguities(path), PATH_READINGS - 1);
    assert_int_equal(path_ambiguities(SLICE("/a/b")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dot_segments_backslashes_and_nul_are_refused_in_any_encoding),
        cmocka_unit_test(ordinary_paths_pass),
        cmocka_unit_test(each_step_changes_only_its_own_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
