#include "support.h"

#define HOST " HTTP/1.1\r\nHost: a.test\r\n"

static struct request *in_tunnel(const char *head)
{
    struct origin tunnel = origin_of("https://a.test");
    return request_from_head(slice_of(head), &tunnel);
}

TEST(what_is_sent_is_written_afresh)
{
    static const char *const rows[][2] = {
        { "GET /@scope%2fname?a=%2b HTTP/1.1\r\nhost: A.test:443\r\n\r\n",
          "GET /@scope%2fname?a=%2b HTTP/1.1\r\nHost: A.test:443\r\n\r\n" },
        { "GET https://a.test?x" HOST "\r\n", "GET /?x" HOST "\r\n" },
        { "GET / HTTP/1.0\r\n\r\n", "GET /" HOST "\r\n" },
        { "GET /" HOST "Proxy-Authorization: x\r\nConnection: B, Host\r\nB: 1\r\nC:  2 \r\n\r\n",
          "GET /" HOST "C: 2\r\n\r\n" },
        { "PUT /" HOST
          "Content-Length: 03\r\nTransfer_Encoding: chunked\r\nConnection: content-length\r\n\r\n",
          "PUT /" HOST "Content-Length: 3\r\n\r\n" },
        { "PUT /" HOST "Content-Length: 0\r\n\r\n", "PUT /" HOST "Content-Length: 0\r\n\r\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request *request = in_tunnel(rows[i][0]);
        struct buffer out = { 0 };
        CHECK(!request->refusal.code, rows[i][0]);
        h1_write_request(request, &out);
        CHECK_WRITTEN(&out, rows[i][1]);
        free(request);
    }
}

TEST(a_request_with_two_readings_is_refused)
{
    static const struct {
        const char *head;
        enum refusal_code code;
    } rows[] = {
        { "GET /" HOST "Host: a.test\r\n\r\n", REFUSAL_BAD_REQUEST },
        { "GET / HTTP/1.1\r\n\r\n", REFUSAL_BAD_REQUEST },
        { "GET /a#b" HOST "\r\n", REFUSAL_BAD_REQUEST },
        { "GET https://u@a.test/" HOST "\r\n", REFUSAL_BAD_REQUEST },
        { "CONNECT a.test:443" HOST "\r\n", REFUSAL_BAD_REQUEST },
        { "POST /?_method=PUT" HOST "X-HTTP-Method: DELETE\r\n\r\n", REFUSAL_BAD_REQUEST },
        { "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", REFUSAL_HOST_MISMATCH },
        { "GET / HTTP/1.1\r\nHost: a.test:8443\r\n\r\n", REFUSAL_HOST_MISMATCH },
        { "GET https://b.test/" HOST "\r\n", REFUSAL_HOST_MISMATCH },
        { "GET http://a.test/" HOST "\r\n", REFUSAL_HOST_MISMATCH },
        { "GET /a/../b" HOST "\r\n", REFUSAL_AMBIGUOUS_PATH },
        { "GET /" HOST "X_Original_URL: /b\r\n\r\n", REFUSAL_AMBIGUOUS_PATH },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request *request = in_tunnel(rows[i].head);
        CHECK(request->refusal.code == rows[i].code, rows[i].head);
        free(request);
    }
}

TEST(a_method_override_is_seen_in_every_spelling)
{
    static const char *const rows[] = { "POST /" HOST "X-HTTP-Method-Override: delete\r\n\r\n",
                                        "POST /?%5fmethod=%44ELETE" HOST "\r\n",
                                        "POST /?a=1;_method=DELETE" HOST "\r\n" };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request *request = in_tunnel(rows[i]);
        CHECK_TEXT(request->method_override, "DELETE");
        free(request);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_sent_is_written_afresh),
        cmocka_unit_test(a_request_with_two_readings_is_refused),
        cmocka_unit_test(a_method_override_is_seen_in_every_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
