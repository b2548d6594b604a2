#include "support.h"

#include "keygate/http/query.h"

TEST(parameters_behind_semicolons_are_given_too)
{
    struct query_cursor cursor = { .rest = SLICE("&a=1;b=2&&c&d==") };
    struct buffer out = { 0 };
    for (struct parameter each; query_next(&cursor, &each);)
        buffer_printf(&out, "%s(%.*s|%.*s)", each.after_semicolon ? ";" : "", SLICE_ARG(each.name),
                      SLICE_ARG(each.value));
    CHECK_WRITTEN(&out, "(a|1;b=2);(b|2)(c|)(d|=)");
}

TEST(names_that_some_server_would_confuse_resemble_each_other)
{
    static const struct {
        const char *name;
        enum name_match match;
    } rows[] = {
        { "api_key", NAME_EQUALS },          { "%61pi%5fkey", NAME_EQUALS },
        { "API_KEY", NAME_RESEMBLES },       { "api.key", NAME_RESEMBLES },
        { "api_key%5B%5D", NAME_RESEMBLES }, { "+api_key", NAME_RESEMBLES },
        { "api_keys", NAME_DIFFERS },        { "api", NAME_DIFFERS },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct parameter parameter = { .name = slice_of(rows[i].name) };
        CHECK(parameter_is_named(&parameter, SLICE("api_key")) == rows[i].match, rows[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_behind_semicolons_are_given_too),
        cmocka_unit_test(names_that_some_server_would_confuse_resemble_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
