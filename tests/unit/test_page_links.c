#include "inspecting.h"

#include "keygate/http/page_links.h"

static void check_at(const char *authority, bool tls, const char *value, const char *expected)
{
    struct request request = { .path = SLICE("/own/list") };
    assert_true(origin_parse(slice_of(authority), tls, &request.origin));
    struct buffer out = { 0 };
    page_links_rewrite(slice_of(value), &request, &out);
    CHECK_WRITTEN(&out, expected);
}

static void check(const char *value, const char *expected)
{
    check_at("api.test", true, value, expected);
}

TEST(the_origin_may_have_any_port_or_scheme)
{
    check_at("api.test:8443", true, "<https://api.test:8443/7?page=2>; rel=\"next\"",
             "<https://api.test:8443/own/list?page=2>; rel=\"next\"");
    check_at("api.test", false, "<http://api.test/7?page=2>; rel=\"next\"",
             "<http://api.test/own/list?page=2>; rel=\"next\"");
    check_at("api.test:8443", true, "<https://api.test/7?page=2>; rel=\"next\"",
             "<https://api.test/7?page=2>; rel=\"next\"");
}

TEST(a_link_to_a_page_gets_the_path_of_the_request)
{
    check(
        "<https://api.test/7/list?a=b,c&page=2>; rel=\"next\", <https://api.test/7/list?page=9>; rel=\"last\"",
        "<https://api.test/own/list?a=b,c&page=2>; rel=\"next\", <https://api.test/own/list?page=9>; rel=\"last\"");
    check("<https://api.test/docs?v=1>; rel=\"sunset\", <https://api.test/7?page=1>; rel=\"prev\"",
          "<https://api.test/docs?v=1>; rel=\"sunset\", <https://api.test/own/list?page=1>; rel=\"prev\"");
}

TEST(anything_else_is_left_as_it_is)
{
    static const char *const values[] = {
        "",
        "<",
        "<>",
        "<https://api.test/7?page=2; rel=\"next\"",
        "<https://api.test/list/2>; rel=\"next\"",
        "<https://api.test.other.test/7?page=2>; rel=\"next\"",
        "<https://api.test:8443/7?page=2>; rel=\"next\"",
        "<http://api.test/7?page=2>; rel=\"next\"",
    };
    for (size_t i = 0; i < COUNT_OF(values); i++)
        check(values[i], values[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_to_a_page_gets_the_path_of_the_request),
        cmocka_unit_test(the_origin_may_have_any_port_or_scheme),
        cmocka_unit_test(anything_else_is_left_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
