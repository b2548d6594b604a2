#include "inspecting.h"

#include "keygate/inspect/method_field.h"

#define AS_FORM TYPED("application/x-www-form-urlencoded")
#define AS_PARTS TYPED("multipart/form-data; boundary=XX")
#define PART(head, content) "--XX\r\nContent-Disposition: form-data; " head "\r\n\r\n" content "\r\n"
#define SPACES "++++++++++++++++++++++++++++++++++++++++++++++++++++++++++++++++++++++%20%5B"
#define REFUSED "(refused)"

static const struct {
    const char *fields, *body, *method;
} rows[] = {
    { AS_FORM, "a=1&_method=delete&b=2", "DELETE" },
    { AS_FORM, "a=1;%5Fmethod=%50UT", "PUT" },
    { AS_FORM, SPACES SPACES ".method[]=PUT", "PUT" },
    { AS_FORM, "_method=PUT&_method=put", "PUT" },
    { AS_FORM, "_method=PUT&_method=DELETE", REFUSED },
    { AS_FORM, "payment_method=card&a=_method=PUT&_method=&_method=a+b&_method", "" },
    { NULL, "_method=PUT", "PUT" },
    { TYPED("text/plain"), "_method=PUT", "" },
    { TYPED("text/plain") AS_FORM, "_method=PUT", "PUT" },
    { TYPED("multipart/form-data"), "_method=PUT", "PUT" },

    { AS_JSON, "{\"a\":\"\\\\\",\"b\":[{\"c\":\"\\\"}\"}],\"\\u005fmethod\" : \"P\\u0055T\"}", "PUT" },
    { AS_JSON, "{\"_method\":[\"DELETE\"]}", "DELETE" },
    { AS_JSON, "{\"_method\":null,\"a\":\"PUT\",\"b\":{\"_method\":\"PUT\"}}", "" },
    { AS_JSON, "{\"_method\":{\"a\":\"PUT\"},\"b\":\"\\\"_method\\\":\\\"PUT\\\"\"}", "" },
    { AS_JSON, "[\"_method\",\"PUT\"]", "" },

    { AS_PARTS, PART("name=a", "1") PART("name=\"_method\"", "PATCH") "--XX--\r\n", "PATCH" },
    { AS_PARTS, PART("name=\"_me\\thod\"", "PUT") "--XX--", "PUT" },
    { AS_PARTS, PART("name*=utf-8''%5Fmethod", "PUT") "--XX--", "PUT" },
    { AS_PARTS, "--XX\nContent-ID: _method\n\nPUT\n--XX--", "PUT" },
    { AS_PARTS, "--XX\r\nA: b\n\nContent-Disposition: form-data; name=_method\r\n\r\nPUT\r\n--XX--",
      REFUSED },
    { AS_PARTS, PART("name=a", "Content-Disposition: form-data; name=_method\r\n\r\nPUT") "--XX--", "" },
    { TYPED("multipart/form-data; boundary=YY; boundary=XX"), PART("name=_method", "PUT") "--XX--", "PUT" },
};

static struct buffer find_in_pieces(const char *fields, struct slice body, size_t piece_len)
{
    struct request *request = request_of("POST https://a.test/", fields, body.len);
    struct method_field finder = method_field_start(request);
    struct refusal refusal = NO_REFUSAL;
    struct buffer out = { 0 };
    for (; body.len > 0 && !refusal.code; body = slice_from(body, piece_len))
        refusal = method_field_pass(&finder, slice_head(body, piece_len), body.len <= piece_len, request);
    buffer_add(&out, refusal.code ? SLICE(REFUSED) : request->method_override);
    method_field_free(&finder);
    free(request);
    return out;
}

TEST(a_method_is_found_in_pieces_of_any_length)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t len = 1; len <= strlen(rows[i].body); len++) {
            struct buffer out = find_in_pieces(rows[i].fields, slice_of(rows[i].body), len);
            check_outcome(&out, rows[i].method, rows[i].body);
        }
    }
}

TEST(a_damaged_body_reads_the_same_whole_and_byte_by_byte)
{
    struct dice dice = { 1 };
    for (size_t i = 0; i < COUNT_OF(rows) * MUTATIONS; i++) {
        const char *fields = rows[i % COUNT_OF(rows)].fields;
        struct buffer body = mutation_of(&dice, slice_of(rows[i % COUNT_OF(rows)].body));
        struct buffer whole = find_in_pieces(fields, buffer_slice(&body), SIZE_MAX);
        struct buffer split = find_in_pieces(fields, buffer_slice(&body), 1);
        check_outcome(&split, buffer_string(&whole), buffer_string(&body));
        buffer_free(&whole);
        buffer_free(&body);
    }
}

TEST(only_a_post_is_read)
{
    struct request *request = request_of("PUT https://a.test/", AS_FORM, 14);
    assert_false(method_field_read(request, SLICE("_method=DELETE")).code);
    assert_int_equal(request->method_override.len, 0);
    free(request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_method_is_found_in_pieces_of_any_length),
        cmocka_unit_test(a_damaged_body_reads_the_same_whole_and_byte_by_byte),
        cmocka_unit_test(only_a_post_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
