/* In these tables, $ stands for the placeholder of credential `a`. */
#include "support.h"

#include <jansson.h>

#define URL "https://a.test/"
#define JSON "Content-Type: application/json\r\n"
#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"
#define MULTIPART "Content-Type: multipart/form-data; boundary=XX\r\n"
#define PART(content) "--XX\r\nContent-Disposition: form-data; name=k\r\n\r\n" content "\r\n--XX--"
#define KEY "a+b&c=\"d"
#define ESCAPED "a%2Bb%26c%3D%22d"
#define AND_B "\n[credential b]\nhost = a.test\nadd = {}\n"

struct message {
    const char *line, *fields, *body;
};

static const struct identity *sandbox(void)
{
    static struct identity identity;
    identity = identity_from_seed(&(struct digest){ "a made-up seed" });
    return &identity;
}

static const char *expand(const char *text, struct buffer *out)
{
    struct minted placeholder = identity_placeholder(sandbox(), "a");
    for (; text && *text; text++) {
        if (*text == '$')
            buffer_printf(out, "kg_%s", placeholder.text);
        else
            buffer_add_byte(out, *text);
    }
    return buffer_string(out);
}

static struct request *build(struct message message, struct buffer *body)
{
    struct buffer line = { 0 }, fields = { 0 };
    size_t body_len = strlen(expand(message.body, body));
    struct request *request =
        request_of(expand(message.line, &line), expand(message.fields, &fields), body_len);
    CHECK(!request->refusal.code, message.line);
    buffer_free(&line);
    buffer_free(&fields);
    return request;
}

/* Writes to `wire` what the origin gets. The policy is freed before the plan is applied, as a reload may do.
 */
static enum refusal_code forward(const char *settings, bool permitted, struct message message,
                                 struct buffer *wire)
{
    struct buffer text = { 0 }, body = { 0 };
    buffer_printf(&text, "[credential a]\nhost = a.test\n%s\n", settings);
    struct policy *policy = policy_of(buffer_slice(&text));
    struct request *request = build(message, &body);
    struct swap_input input = { request,
                                buffer_slice(&body),
                                sandbox(),
                                policy->credentials,
                                { policy->credentials.items, permitted ? policy->credentials.count : 0 },
                                NULL,
                                NULL,
                                &policy->credential_index };
    struct swap swap = { 0 };
    enum refusal_code code = swap_plan(&input, &swap).code;
    policy_free(policy);

    if (!code) {
        struct secret *a = secret_new(SLICE(KEY)), *b = secret_new(SLICE("second"));
        const struct secret *keys[SWAP_USES_MAX];
        struct swapped swapped;
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            keys[i] = swap.credentials[i][0] == 'a' ? a : b;
        assert_true(swap_apply(&swap, keys, request, &body, &swapped));
        h1_write_request(&swapped.request, wire);
        buffer_add(wire, buffer_slice(&body));
        buffer_free(&swapped.text);
        secret_free(a);
        secret_free(b);
    }
    swap_free(&swap);
    free(request);
    buffer_free(&text);
    buffer_free(&body);
    return code;
}

struct row {
    const char *settings;
    struct message sent, received;
};

static void check_rows(const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        struct buffer wire = { 0 }, expected = { 0 }, body = { 0 };
        CHECK(forward(row->settings, true, row->sent, &wire) == REFUSAL_NONE, row->settings);
        struct request *request = build(row->received.line ? row->received : row->sent, &body);
        h1_write_request(request, &expected);
        buffer_add(&expected, buffer_slice(&body));
        CHECK_WRITTEN(&wire, buffer_string(&expected));
        free(request);
        buffer_free(&expected);
        buffer_free(&body);
    }
}

#define GET(target, fields)             \
    {                                   \
        "GET " URL target, fields, NULL \
    }
#define POST(fields, body)        \
    {                             \
        "POST " URL, fields, body \
    }

TEST(the_key_is_encoded_for_its_place_and_the_length_corrected)
{
    static const struct row rows[] = {
        { "", GET("", "authorization: Bearer $\r\n"), GET("", "authorization: Bearer " KEY "\r\n") },
        { "in = header:K, query:k", GET("?x=1&k=$&y", "K: $\r\n"),
          GET("?x=1&k=" ESCAPED "&y", "K: " KEY "\r\n") },
        { "in = path:/bot{}.x/**", GET("bot$.x/send?a", ""), GET("bot" ESCAPED ".x/send?a", "") },
        { "in = form:k", POST(FORM, "k=$&x=$"), POST(FORM, "k=" ESCAPED "&x=$") },
        { "in = form:k", POST(MULTIPART, PART("$")), POST(MULTIPART, PART(KEY)) },
        { "in = json:/a/k", POST(JSON, "{\"k\":\"$\", \"a\":{\"k\": \"$\"}}"),
          POST(JSON, "{\"k\":\"$\", \"a\":{\"k\": \"a+b&c=\\\"d\"}}") },
    };
    check_rows(rows, COUNT_OF(rows));
}

TEST(everything_else_is_left_as_it_is)
{
    static const struct row rows[] = {
        { "", .sent = GET("?k=$", "User-Agent: $\r\n") },
        { "", .sent = POST(JSON, "{\"prompt\":\"$\"}") },
        { "in = header:K", .sent = GET("", "Authorization: Bearer $\r\n") },
        { "foreign = allow", .sent = GET("", "Authorization: Bearer theirs\r\n") },
    };
    check_rows(rows, COUNT_OF(rows));
}

TEST(add_fills_an_empty_first_place)
{
    static const struct row rows[] = {
        { "add = Bearer {}", GET("", ""), GET("", "Authorization: Bearer " KEY "\r\n") },
        { "add = Bearer {}", GET("", "Authorization:\r\nA:\r\n"),
          GET("", "Authorization: Bearer " KEY "\r\nA:\r\n") },
        { "add = Bearer {}", GET("", "Authorization: token $\r\n"),
          GET("", "Authorization: token " KEY "\r\n") },
        { "add = {}\nin = query:k", GET("", ""), GET("?k=" ESCAPED, "") },
        { "add = {}\nin = form:k", POST(FORM, "x=1"), POST(FORM, "x=1&k=" ESCAPED) },
        { "add = {}\nin = json:/k", POST(JSON, "{\"x\":1}"), POST(JSON, "{\"k\":\"a+b&c=\\\"d\",\"x\":1}") },
    };
    check_rows(rows, COUNT_OF(rows));
}

TEST(a_key_added_after_an_empty_parameter_stays_apart_from_it)
{
    static const struct row rows[] = {
        { "add = {}\nin = query:k" AND_B "in = query:b", GET("?b=", ""), GET("?b=second&k=" ESCAPED, "") },
        { "add = {}\nin = form:k" AND_B "in = form:b", POST(FORM, "b="), POST(FORM, "b=second&k=" ESCAPED) },
    };
    check_rows(rows, COUNT_OF(rows));
}

TEST(two_keys_added_to_a_bare_path_share_one_query)
{
    struct buffer wire = { 0 };
    assert_int_equal(
        forward("add = {}\nin = query:k" AND_B "in = query:b", true, (struct message)GET("", ""), &wire),
        REFUSAL_NONE);
    /* Their order is not promised. */
    CHECK(contains(buffer_slice(&wire), " /?k=" ESCAPED "&b=second ") ||
              contains(buffer_slice(&wire), " /?b=second&k=" ESCAPED " "),
          buffer_string(&wire));
    buffer_free(&wire);
}

TEST(two_keys_added_to_an_empty_object_give_valid_json)
{
    struct buffer wire = { 0 };
    assert_int_equal(
        forward("add = {}\nin = json:/a" AND_B "in = json:/b", true, (struct message)POST(JSON, "{}"), &wire),
        REFUSAL_NONE);
    json_t *body = json_loads(strchr(buffer_string(&wire), '{'), 0, NULL);
    CHECK(body, buffer_string(&wire));
    assert_string_equal(json_string_value(json_object_get(body, "a")), KEY);
    assert_string_equal(json_string_value(json_object_get(body, "b")), "second");
    json_decref(body);
    buffer_free(&wire);
}

TEST(misplaced_foreign_and_unreadable_keys_are_refused)
{
    static const struct {
        const char *settings;
        struct message sent;
        enum refusal_code code;
    } rows[] = {
        { "", { "GET http://a.test/", "Authorization: $\r\n", NULL }, REFUSAL_CREDENTIAL_NOT_ALLOWED },
        { "", { "GET https://b.test/", "Authorization: $\r\n", NULL }, REFUSAL_CREDENTIAL_NOT_ALLOWED },
        { "", GET("", "Authorization: Bearer theirs\r\n"), REFUSAL_FOREIGN_CREDENTIAL },
        { "", GET("", "Authorization: Bearer $,theirs\r\n"), REFUSAL_FOREIGN_CREDENTIAL },
        { "in = header:K", GET("", "K: $\r\nAuthorization: theirs\r\n"), REFUSAL_FOREIGN_CREDENTIAL },
        { "in = header:X-K", GET("", "X_K: theirs\r\n"), REFUSAL_FOREIGN_CREDENTIAL },
        { "foreign_in = query:k", GET("?x=1;k=theirs", ""), REFUSAL_FOREIGN_CREDENTIAL },
        { "in = path:/bot{}/**", GET("%62ottheirs/send", ""), REFUSAL_FOREIGN_CREDENTIAL },
        { "in = json:/k", POST("Content-Type: text/plain\r\n", "{\"k\":\"theirs\"}"),
          REFUSAL_FOREIGN_CREDENTIAL },
        { "in = query:k", GET("?k=$&k=$", ""), REFUSAL_BAD_REQUEST },
        { "in = json:/k", POST(JSON, "{\"k\":\"$\",\"k\":\"theirs\"}"), REFUSAL_UNINSPECTABLE_BODY },
        { "in = form:k", POST(FORM "Content-Encoding: gzip\r\n", "x"), REFUSAL_UNINSPECTABLE_BODY },
    };
    struct buffer wire = { 0 };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(forward(rows[i].settings, true, rows[i].sent, &wire) == rows[i].code, rows[i].settings);
    assert_int_equal(forward("", false, (struct message)GET("", "Authorization: $\r\n"), &wire),
                     REFUSAL_CREDENTIAL_NOT_ALLOWED);
}

TEST(a_body_that_may_be_json_in_utf16_is_held)
{
    const struct slice starts[] = { SLICE("\xff\xfe{\0"), SLICE("{\0\"\0"), SLICE("\0{\0\""), SLICE("\xff"),
                                    SLICE("\xfe") };
    struct place place = { .kind = PLACE_JSON, .name = SLICE("/k") };
    struct request *request = request_of("POST " URL, "Content-Type: text/plain\r\n", 100);
    assert_false(place_needs_body(&place, request, SLICE("plain words")));
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        assert_true(place_needs_body(&place, request, starts[i]));
    free(request);
}

static void describe_plan(const struct swap_input *input, struct buffer *out)
{
    struct swap swap = { 0 };
    struct refusal refusal = swap_plan(input, &swap);
    buffer_printf(out, "%d, %zu keys, refused '%s', stranger '%s'", (int)refusal.code, swap.count,
                  swap.refused, swap.stranger);
    swap_free(&swap);
}

/* Each credential's placeholder, from this sandbox or another, is tried in each place at each host. */
TEST(the_index_of_credentials_changes_no_plan)
{
    static const char *const patterns[] = { "a.test",      "*.a.test",   "x.a.test", "*.x.a.test",
                                            "b.test:8443", "11.0.0.0/8", "c.test",   "d.test",
                                            "e.test",      "f.test",     "g.test",   "h.test" };
    static const char *const places[] = { "header:Authorization", "header:X-Key", "query:k" };
    static const char *const urls[] = { "https://a.test",   "http://a.test",      "https://x.a.test",
                                        "https://y.a.test", "https://z.x.a.test", "https://b.test:8443",
                                        "https://11.1.2.3", "https://other.test" };
    const struct identity senders[] = { *sandbox(), identity_from_seed(&(struct digest){ "another seed" }) };
    struct buffer text = { 0 }, indexed = { 0 }, linear = { 0 };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        buffer_printf(&text, "[credential c%zu]\nhost = %s\nin = %s\n", i, patterns[i],
                      places[i % COUNT_OF(places)]);
    struct policy *policy = policy_of(buffer_slice(&text));
    struct credentials all = policy->credentials;

    for (size_t i = 0; i < COUNT_OF(urls) * all.count * COUNT_OF(senders) * COUNT_OF(places); i++) {
        size_t rest = i / COUNT_OF(urls), sent = rest % all.count,
               place = rest / all.count / COUNT_OF(senders);
        struct minted minted =
            identity_placeholder(&senders[rest / all.count % COUNT_OF(senders)], all.items[sent]->name);
        char line[200], fields[200];
        snprintf(line, sizeof line, "GET %s/?k=%s%s", urls[i % COUNT_OF(urls)], place == 2 ? "kg_" : "",
                 place == 2 ? minted.text : "");
        snprintf(fields, sizeof fields, "%skg_%s\r\n",
                 place == 0 ? "Authorization: Bearer " : "X-Key: ", minted.text);
        struct request *request = request_of(line, place == 2 ? NULL : fields, 0);
        struct swap_input input = { .request = request, .identity = &senders[0], .known = all };
        if (credential_is_bound(all.items[sent], &request->origin))
            input.permitted = (struct credentials){ &all.items[sent], 1 };
        describe_plan(&input, &linear);
        input.index = &policy->credential_index;
        describe_plan(&input, &indexed);
        CHECK(slice_equal(buffer_slice(&indexed), buffer_slice(&linear)), line);
        buffer_free(&indexed);
        buffer_free(&linear);
        free(request);
    }
    struct origin origin = origin_of("https://c.test");
    assert_int_equal(policy_credentials_near(policy, &origin).count, 2); /* its own, and the range's */
    policy_free(policy);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_of_credentials_changes_no_plan),
        cmocka_unit_test(the_key_is_encoded_for_its_place_and_the_length_corrected),
        cmocka_unit_test(everything_else_is_left_as_it_is),
        cmocka_unit_test(add_fills_an_empty_first_place),
        cmocka_unit_test(a_key_added_after_an_empty_parameter_stays_apart_from_it),
        cmocka_unit_test(two_keys_added_to_a_bare_path_share_one_query),
        cmocka_unit_test(two_keys_added_to_an_empty_object_give_valid_json),
        cmocka_unit_test(misplaced_foreign_and_unreadable_keys_are_refused),
        cmocka_unit_test(a_body_that_may_be_json_in_utf16_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
