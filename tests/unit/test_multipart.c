#include "support.h"

#include "keygate/inspect/multipart.h"

#define TYPE "multipart/form-data; boundary=XX"
#define PART(name, content) "--XX\r\nContent-Disposition: form-data; " name "\r\n\r\n" content "\r\n"

static bool list_parts(const char *type, const char *body, struct buffer *out)
{
    struct field field = { SLICE("Content-Type"), slice_of(type) };
    struct multipart form = multipart_start((struct fields){ &field, 1 }, slice_of(body));
    for (struct slice name, content; multipart_next(&form, &name, &content);)
        buffer_printf(out, "(%.*s|%.*s)", SLICE_ARG(name), SLICE_ARG(content));
    return !form.failed;
}

TEST(parts_are_given_in_order)
{
    struct buffer out = { 0 };
    assert_true(list_parts(
        TYPE, PART("name=a", "1XX\r\n2") PART("filename=\"x;y\"; name=\"b\"", "") "--XX--\r\n", &out));
    CHECK_WRITTEN(&out, "(a|1XX\r\n2)(b|)");
}

TEST(a_body_that_servers_could_split_differently_fails)
{
    static const char *const rows[][2] = {
        { TYPE "; boundary=YY", PART("name=a", "1") "--XX--" },
        { "multipart/form-data", PART("name=a", "1") "--XX--" },
        { TYPE, PART("name=a", "1") },
        { TYPE, PART("name=a", "1\n--XX") "--XX--" },
        { TYPE, PART("name=a; name=b", "1") "--XX--" },
        { TYPE, PART("name=a; name*=utf-8''b", "1") "--XX--" },
        { TYPE, "--XX--\r\n" PART("name=a", "1") "--XX--" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer out = { 0 };
        CHECK(!list_parts(rows[i][0], rows[i][1], &out), rows[i][1]);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_given_in_order),
        cmocka_unit_test(a_body_that_servers_could_split_differently_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
