#include "support.h"

#define CLEAN "[rule r]\nhost = a.test, b.test\nreason = caf\xc3\xa9\n[profile p]\nrules = r\n"
#define RULE "[rule r]\nhost = a.test\n"

static void check_reads_as_clean(struct slice text)
{
    struct policy *policy = policy_of(text);
    const struct profile *profile = policy_profile(policy, "p");
    CHECK(profile && profile->rules.count == 1, text.ptr);
    const struct rule *rule = profile->rules.items[0];
    assert_int_equal(rule->hosts.count, 2);
    assert_string_equal(rule->hosts.items[1].name, "b.test");
    assert_string_equal(rule->reason, "caf\xc3\xa9");
    policy_free(policy);
}

TEST(an_editors_habits_change_nothing)
{
    static const char *const rows[] = {
        CLEAN,
        ("\xef\xbb\xbf" CLEAN),
        "[rule r]\r\nhost = a.test, b.test\r\nreason = caf\xc3\xa9\r\n[profile p]\r\nrules = r",
        "[rule r]\rhost = a.test, b.test\rreason = caf\xc3\xa9\r[profile p]\rrules = r\r",
        "[profile p] ; x\n  Rules=r, # y\n [ RULE r ]\n\tHOST = \"a.test\"\n  host = B.test,\nreason = \"caf\xc3\xa9\"\n",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check_reads_as_clean(slice_of(rows[i]));
}

TEST(utf16_is_read_in_both_orders)
{
    static const char latin1[] =
        "[rule r]\r\nhost = a.test, b.test\r\nreason = caf\xe9\r\n[profile p]\r\nrules = r";
    static const struct {
        const char *mark;
        bool big_endian;
    } rows[] = { { "\xff\xfe", false }, { "\xfe\xff", true } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer text = { 0 };
        buffer_add_text(&text, rows[i].mark);
        for (const char *c = latin1; *c; c++) {
            char unit[2] = { 0 };
            unit[rows[i].big_endian] = *c;
            buffer_add(&text, (struct slice){ unit, 2 });
        }
        check_reads_as_clean(buffer_slice(&text));
        buffer_free(&text);
    }
}

TEST(long_lines_are_neither_cut_nor_split)
{
    for (size_t len = 150; len < 100000; len += len < 250 ? 1 : len) {
        struct buffer text = { 0 };
        add_repeated(&text, ";", len);
        buffer_add_text(&text, "x = y\n[rule r]\nhost = a.test,");
        add_repeated(&text, " ", len);
        buffer_add_text(&text, "b.test\nreason = caf\xc3\xa9\n[profile p]\nrules = r\n");
        check_reads_as_clean(buffer_slice(&text));
        buffer_free(&text);
    }
}

TEST(an_error_names_its_file_line_and_cause)
{
    static const struct {
        const char *text;
        unsigned line;
        const char *word;
    } rows[] = {
        { RULE "mehtod = GET", 3, "'method'" },
        { RULE "\r\n\r[profil p]", 5, "'profile'" },
        { RULE RULE, 3, "repeated" },
        { RULE "action = deny\naction = allow", 4, "repeated" },
        { RULE "action = maybe", 3, "maybe" },
        { RULE "path =", 3, "no value" },
        { RULE "path = /a**", 3, "/a**" },
        { RULE "  b.test", 3, "KEY = VALUE" },
        { RULE "reason = \"a", 3, "quote" },
        { RULE "reason = \xe9", 3, "UTF-8" },
        { RULE "credential = c", 3, "credential c" },
        { RULE "[profile p]\nrules = s", 4, "rule s]; the nearest is 'r'" },
        { "\n[rule r]\npath = /", 2, "host" },
        { "host = a.test", 1, "section" },
        { "[credential c]\nhost = http://a.test", 2, "TLS" },
        { "[credential c]\nhost = a.test\nin = header:Host", 3, "Host" },
        { "[proxy]\nidle_timeout = 5", 2, "duration" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct diagnostics diagnostics = { 0 };
        CHECK(!policy_compile("/conf/x.ini", slice_of(rows[i].text), &diagnostics), rows[i].text);
        CHECK(diagnostics.errors == 1 && diagnostics.items[0].location.line == rows[i].line, rows[i].text);
        CHECK(contains(slice_of(diagnostics.items[0].message), rows[i].word), diagnostics.items[0].message);
        assert_string_equal(diagnostics.items[0].location.file, "/conf/x.ini");
        diagnostics_free(&diagnostics);
    }
}

TEST(settings_have_their_documented_defaults)
{
    struct policy *policy =
        policy_of(SLICE("[proxy]\naudit = logs/a.jsonl\n[credential my-api]\nhost = a.test"));
    assert_string_equal(endpoint_format(&policy->settings.listen.items[0]).text, "127.0.0.1:8080");
    assert_string_equal(policy->settings.audit, "/conf/logs/a.jsonl");
    assert_int_equal(policy->settings.max_inspect, 32 << 20);
    assert_string_equal(policy->credentials.items[0]->variables.items[0], "MY_API");
    policy_free(policy);
}

TEST(a_pin_covers_its_own_port_or_the_usual_two)
{
    static const char *const rows[][2] = { { "http://a.test", "10.0.0.1" },
                                           { "https://a.test:8443", "10.0.0.2" },
                                           { "https://a.test:9", "none" },
                                           { "https://[2001:db8::1]", "::1" } };
    struct policy *policy =
        policy_of(SLICE("[hosts]\nA.test = 10.0.0.1\na.test:8443 = 10.0.0.2:1\n[2001:db8::1] = [::1]"));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct origin origin = origin_of(rows[i][0]);
        const struct pin *pin = policy_pin(policy, &origin);
        struct ip_text address = pin ? ip_format(&pin->addresses.items[0].ip) : (struct ip_text){ "none" };
        assert_string_equal(address.text, rows[i][1]);
    }
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_editors_habits_change_nothing),
        cmocka_unit_test(utf16_is_read_in_both_orders),
        cmocka_unit_test(long_lines_are_neither_cut_nor_split),
        cmocka_unit_test(an_error_names_its_file_line_and_cause),
        cmocka_unit_test(settings_have_their_documented_defaults),
        cmocka_unit_test(a_pin_covers_its_own_port_or_the_usual_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
