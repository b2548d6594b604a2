#include "support.h"

#include "keygate/policy/decide.h"

static const char rules[] = "[credential key]\nhost = a.test\n"
                            "[rule pub]\nhost = a.test, b.test\npath = /pub/**\ncredential = key\n"
                            "[rule post]\nhost = a.test\nmethod = post\n"
                            "[rule search]\nhost = q.test\nquery = repo=acme/*\n"
                            "[rule force]\nhost = q.test\nquery = force=1\naction = deny\n"
                            "[rule wide]\nhost = w.test\nnetwork = 10.0.0.0/8\n"
                            "[rule admin]\nhost = w.test\npath = /admin/**\naction = deny\n"
                            "[rule range]\nhost = 10.9.0.0/16\naction = deny\n"
                            "[profile strict]\nrules = pub, post, search, force, wide, admin, range\n"
                            "[profile open]\nrules = admin\ndefault = log\n";

/* An outcome is the decision or the refusal's code, then the rule, then any credentials. */
struct row {
    const char *line, *outcome;
};

static void check(const char *profile, struct row row, struct facts facts)
{
    struct policy *policy = policy_of(slice_of(rules));
    struct request *request = request_of(row.line, NULL, 0);
    struct verdict verdict = policy_decide(policy_profile(policy, profile), request, &facts);
    struct buffer out = { 0 };
    buffer_add_text(&out, verdict.decision == DECISION_DENY ? refusal_kind(verdict.refusal.code)->code
                                                            : decision_name(verdict.decision));
    if (verdict.rule)
        buffer_printf(&out, " %s", verdict.rule->name);
    for (size_t i = 0; i < verdict.credential_count; i++)
        buffer_printf(&out, " %s", verdict.credentials[i]->name);
    CHECK_WRITTEN(&out, row.outcome);
    free(request);
    policy_free(policy);
}

static const struct facts unresolved;

TEST(any_deny_wins_and_otherwise_the_first_rule)
{
    static const struct row rows[] = {
        { "POST https://a.test/pub/x", "allow pub key" }, { "POST https://a.test/x", "allow post" },
        { "GET https://b.test/pub", "allow pub" },        { "GET https://a.test/x", "no_rule" },
        { "GET http://a.test/pub", "no_rule" },           { "GET https://w.test/ADMIN/", "denied admin" },
        { "TRACE https://a.test/pub", "denied pub" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check("strict", rows[i], unresolved);
}

TEST(every_reading_of_path_and_method_must_agree)
{
    static const struct row rows[] = {
        { "GET https://w.test//admin", "ambiguous_path" },
        { "GET https://w.test/%61dmin", "ambiguous_path" },
        { "GET https://w.test/admin;x", "ambiguous_path" },
        { "GET https://w.test/admin%2fx", "ambiguous_path" },
        { "POST https://a.test/%70ub/x", "ambiguous_path" },
        { "GET https://a.test/pub/@scope%2fname", "allow pub key" },
        { "POST https://a.test/x?_method=DELETE", "no_rule" },
        { "POST https://a.test/pub?_method=TRACE", "denied pub" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check("strict", rows[i], unresolved);
}

TEST(an_allow_needs_all_values_and_a_deny_any)
{
    static const struct row rows[] = {
        { "GET https://q.test/?repo=acme%2Fa", "allow search" },
        { "GET https://q.test/", "no_rule" },
        { "GET https://q.test/?repo=acme/a&repo=b", "no_rule" },
        { "GET https://q.test/?repo=acme/a&x=1;repo=b", "no_rule" },
        { "GET https://q.test/?repo=acme/a&force=0&FORCE=%31", "denied force" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check("strict", rows[i], unresolved);
}

TEST(the_default_covers_only_the_usual_ports)
{
    static const struct row rows[] = { { "GET http://x.test/", "log" },
                                       { "GET https://x.test:22/", "no_rule" },
                                       { "GET http://w.test:8/admin", "denied admin" } };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check("open", rows[i], unresolved);
}

TEST(a_sandbox_without_standing_or_profile_gets_nothing)
{
    check("open", (struct row){ "GET http://x.test/", "paused" },
          (struct facts){ .standing = REFUSE(PAUSED, "") });
    check("gone", (struct row){ "GET http://x.test/", "denied" }, unresolved);
}

TEST(each_address_is_judged)
{
    static const struct {
        struct row row;
        const char *ip;
        bool pinned, is_ours;
    } rows[] = {
        { { "GET https://w.test/", "allow wide" }, "11.0.0.1", false, false },
        { { "GET https://w.test/", "allow wide" }, "10.0.0.1", false, false },
        { { "GET https://w.test/", "denied range" }, "10.9.0.1", true, false },
        { { "GET https://w.test/", "private_address wide" }, "127.0.0.1", false, false },
        { { "GET https://w.test/", "allow wide" }, "127.0.0.1", true, false },
        { { "GET https://w.test/", "private_address wide" }, "10.0.0.1", true, true },
        { { "GET https://a.test/pub", "private_address pub" }, "10.0.0.1", false, false },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct candidate address = { { ip_of(rows[i].ip), 443 }, rows[i].pinned, rows[i].is_ours, { "", 0 } };
        check("strict", rows[i].row, (struct facts){ .address = &address });
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_deny_wins_and_otherwise_the_first_rule),
        cmocka_unit_test(every_reading_of_path_and_method_must_agree),
        cmocka_unit_test(an_allow_needs_all_values_and_a_deny_any),
        cmocka_unit_test(the_default_covers_only_the_usual_ports),
        cmocka_unit_test(a_sandbox_without_standing_or_profile_gets_nothing),
        cmocka_unit_test(each_address_is_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
