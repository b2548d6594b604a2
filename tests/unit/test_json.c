#include "support.h"

#include "keygate/inspect/json.h"

TEST(a_pointer_finds_the_value_as_written)
{
    static const char *const rows[][2] = { { "/a/1", "{\"k\": \"v\"}" },
                                           { "/a/1/k", "\"v\"" },
                                           { "/a/0", "-1e999" },
                                           { "/b~1~0", "null" },
                                           { "/c", "true" },
                                           { "/a/2", "" },
                                           { "/k", "" } };
    struct slice document = SLICE(" {\"a\": [-1e999, {\"k\": \"v\"}], \"b/~\": null, \"\\u0063\": true}\n");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct json_found found;
        CHECK(json_find(document, slice_of(rows[i][0]), &found), rows[i][0]);
        CHECK_TEXT(found.value, rows[i][1]);
    }
}

TEST(malformed_and_ambiguous_documents_are_refused)
{
    static const char *const rows[] = { "",
                                        "{",
                                        "{} {}",
                                        "[1,]",
                                        "[01]",
                                        "[1.]",
                                        "[NaN]",
                                        "{'k':1}",
                                        "[\"\\x\"]",
                                        "[\"\n\"]",
                                        "[\"\xff\"]",
                                        "[\"a",
                                        "{\"k\":1,\"\\u006b\":2}",
                                        "{\"K\":1}",
                                        "{\"\\u212a\":1}" };
    struct json_found found;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(!json_find(slice_of(rows[i]), SLICE("/k"), &found), rows[i]);
}

TEST(nesting_is_bounded)
{
    for (size_t depth = JSON_DEPTH_MAX; depth <= JSON_DEPTH_MAX + 1; depth++) {
        struct buffer text = { 0 };
        struct json_found found;
        add_repeated(&text, "[", depth);
        add_repeated(&text, "]", depth);
        assert_int_equal(json_find(buffer_slice(&text), SLICE("/k"), &found), depth == JSON_DEPTH_MAX);
        buffer_free(&text);
    }
}

TEST(surrogate_pairs_are_joined)
{
    struct buffer out = { 0 };
    json_unescape(SLICE("\\uD834\\uDD1E\\n\\/"), &out);
    CHECK_WRITTEN(&out, "\xf0\x9d\x84\x9e\n/");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pointer_finds_the_value_as_written),
        cmocka_unit_test(malformed_and_ambiguous_documents_are_refused),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(surrogate_pairs_are_joined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
