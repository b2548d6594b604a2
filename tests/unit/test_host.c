#include "support.h"

TEST(an_origin_has_one_canonical_form)
{
    static const char *const rows[][2] = {
        { "https://DENIED.test.", "denied.test" },
        { "https://B\xc3\x9c"
          "cher.test",
          "xn--bcher-kva.test" },
        { "https://a\xe3\x80\x82test", "a.test" },
        { "https://a.test:443", "a.test" },
        { "http://a.test:443", "a.test:443" },
        { "https://[0:0::1]:8", "[::1]:8" },
        { "https://[::ffff:10.0.0.1]", "10.0.0.1" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct origin origin = origin_of(rows[i][0]);
        struct buffer out = { 0 };
        origin_write_authority(&origin, &out);
        CHECK_WRITTEN(&out, rows[i][1]);
    }
}

TEST(doubtful_authorities_are_refused)
{
    static const char *const rows[] = {
        "",           ".",         "a..test",         "a.test..",       "[name]",
        "[10.0.0.1]", "::1",       "a.test:99999",    "a.test:0",       "a.test:+1",
        "u@a.test",   "a b",       "0x7f.1",          "2130706433",     "127.1",
        "a%2etest",   "\xff.test", "\xc3\xa9/x.test", "\xc3\xa9@a.test"
    };
    struct origin origin;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(!origin_parse(slice_of(rows[i]), true, &origin), rows[i]);
    assert_false(origin_parse(SLICE("a.test\0.b.test"), true, &origin));
}

TEST(patterns_match_whole_labels_and_one_service)
{
    static const struct {
        const char *pattern, *url;
        bool allows, denies;
    } rows[] = {
        { "Allowed.test.", "https://allowed.test", true, true },
        { "allowed.test", "https://notallowed.test", false, false },
        { "allowed.test", "https://allowed.test:9999", false, true },
        { "allowed.test", "http://allowed.test", false, true },
        { "http://a.test", "http://a.test", true, true },
        { "a.test:8443", "https://a.test", false, false },
        { "*.a.test", "https://x.y.a.test", true, true },
        { "*.a.test", "https://a.test", false, false },
        { "*.a.test", "https://xa.test", false, false },
        { "*-AI.a.test", "https://eu-west4-ai.a.test", true, true },
        { "*-ai.a.test", "https://evil.x-ai.a.test", false, false },
        { "*-ai.a.test", "https://x-ai.evil.a.test", false, false },
        { "s3*.a.test", "https://s3.a.test", true, true },
        { "s3*.a.test", "https://s3.evil.a.test", false, false },
        { "ab*ba.a.test", "https://aba.a.test", false, false },
        { "10.0.0.0/8:8443", "https://10.1.2.3:8443", true, true },
        { "[::1]:8443", "https://[::1]:8443", true, true },
        { "*", "https://a.test:8443", false, true },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct host_pattern pattern;
        struct error error;
        struct origin origin = origin_of(rows[i].url);
        CHECK(host_pattern_parse(slice_of(rows[i].pattern), &pattern, &error), error.text);
        CHECK(host_patterns_match(&(struct host_patterns){ &pattern, 1 }, &origin) == rows[i].allows,
              rows[i].url);
        bool denies =
            host_pattern_names(&pattern, &origin.host) && host_pattern_covers_service(&pattern, &origin);
        CHECK(denies == rows[i].denies, rows[i].url);
    }
}

TEST(malformed_patterns_are_refused)
{
    static const char *const rows[] = { "",           "*a.com",       "a*.co.uk",   "a*",
                                        "*a*.a.test", "a.b*.c.test",  "a.*.test",   "*.",
                                        "a.test/v1",  "ftp://a.test", "10.0.0.1/8", "*.10.0.0.1" };
    struct host_pattern pattern;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(!host_pattern_parse(slice_of(rows[i]), &pattern, &error), rows[i]);
}

TEST(wildcards_span_and_overlap_as_their_hosts_do)
{
    static const struct {
        const char *wide, *narrow;
        bool spans, overlaps;
    } rows[] = {
        { "*.a.test", "x*.a.test", true, true },    { "*.a.test", "x*.b.a.test", true, true },
        { "x*.a.test", "*.a.test", false, true },   { "x*.a.test", "*.x.a.test", false, false },
        { "x*.a.test", "xy*z.a.test", true, true }, { "x*.a.test", "*z.a.test", false, true },
        { "x*.a.test", "y*.a.test", false, false }, { "x*.a.test", "x*.b.a.test", false, false },
        { "x*.a.test", "xy.a.test", true, true },   { "x*.a.test", "y.a.test", false, false },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct host_pattern wide, narrow;
        struct error error;
        CHECK(host_pattern_parse(slice_of(rows[i].wide), &wide, &error), error.text);
        CHECK(host_pattern_parse(slice_of(rows[i].narrow), &narrow, &error), error.text);
        CHECK(host_pattern_names_span(&wide, &narrow) == rows[i].spans, rows[i].narrow);
        CHECK(host_pattern_names_overlap(&wide, &narrow) == rows[i].overlaps, rows[i].narrow);
        CHECK(host_pattern_names_overlap(&narrow, &wide) == rows[i].overlaps, rows[i].narrow);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_origin_has_one_canonical_form),
        cmocka_unit_test(doubtful_authorities_are_refused),
        cmocka_unit_test(patterns_match_whole_labels_and_one_service),
        cmocka_unit_test(malformed_patterns_are_refused),
        cmocka_unit_test(wildcards_span_and_overlap_as_their_hosts_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
