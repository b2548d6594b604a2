#include "support.h"

#include "../../proxy/policy/condition.h"

#define SCOPE "graphql = query\ngraphql_field = query: a, b\n"

/* A policy whose rule `r` has these lines. */
static struct policy *policy_with(const char *lines)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "[rule r]\nhost = a.test\n%s\n", lines);
    struct policy *policy = policy_of(buffer_slice(&text));
    buffer_free(&text);
    return policy;
}

static uint64_t fingerprint_of(const char *lines)
{
    struct policy *policy = policy_with(lines);
    uint64_t fingerprint = policy_rule(policy, "r")->body.fingerprint;
    policy_free(policy);
    return fingerprint;
}

static void each_kind_is_named_like_its_row_and_owns_its_keys(void **state)
{
    (void)state;
    for (size_t i = 0; condition_kind_at(i); i++) {
        const struct condition_kind *kind = condition_kind_at(i);
        assert_string_equal(kind->keys[0].name, mismatch_key(kind->id));
        CHECK(kind->match && (kind->reads != READS_BODY || kind->describe), kind->keys[0].name);
        for (const struct key *key = kind->keys; key->name; key++)
            CHECK(key->description && kind_keys_find(&condition_keys, slice_of(key->name)) == key, key->name);
    }
}

static void a_rule_holds_only_the_conditions_that_it_uses_in_the_order_of_trial(void **state)
{
    (void)state;
    struct policy *plain = policy_with("method = GET\npath = /a\ngit_delete = no");
    assert_int_equal(policy_rule(plain, "r")->conditions.count, 0);
    assert_false(rule_reads_body(policy_rule(plain, "r")));
    policy_free(plain);

    struct policy *policy = policy_with("json = /a present\nquery = a=1\nheader = A present\nquery = b=2");
    const struct rule *rule = policy_rule(policy, "r");
    assert_int_equal(rule->conditions.count, 3);
    assert_ptr_equal(rule->conditions.items[0].kind, &header_condition);
    assert_ptr_equal(rule->conditions.items[1].kind, &query_condition);
    assert_ptr_equal(rule->conditions.items[2].kind, &json_condition);
    policy_free(policy);
}

/* Rules with one fingerprint share a conclusion, so one could pass a body that the other would not. */
static void rules_that_ask_different_things_of_a_body_have_different_fingerprints(void **state)
{
    static const char *const rules[] = {
        "json = /a in x",
        "json = /a in y",
        "json = /a? in x",
        "json = /a not in x",
        "json = /a in x\naction = deny",
        "json = /a in x\nform = a in x",
        "form = a in x",
        "form = a lines in x",
        "mcp_tool = **",
        "mcp_tool = **\njson = /a in x",
        "mail_to = **",
        "git_ref = **",
        "git_ref = refs/a",
        "git_ref = **\ngit_delete = yes",
        "git_ref = **\ngit_option = a",
        "graphql = query",
        "action = mask\nmask = a",
        "action = mask\nmask = b",
        SCOPE,
        SCOPE "graphql_field = query: c",
        SCOPE "graphql_argument = query.a n in 1",
        SCOPE "graphql_argument = query.b n in 1",
        SCOPE "graphql_gives_id = query.a",
        SCOPE "graphql_takes_id = query.a",
        SCOPE "graphql_takes_id = query.a\ngraphql_not_id = n",
    };
    uint64_t fingerprints[COUNT_OF(rules)];
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        fingerprints[i] = fingerprint_of(rules[i]);
        for (size_t j = 0; j < i; j++)
            CHECK(fingerprints[i] != fingerprints[j], rules[i]);
    }
}

static void a_fingerprint_ignores_spelling_and_conditions_on_the_head(void **state)
{
    (void)state;
    assert_true(fingerprint_of("mcp_tool = a, b\njson = /c in d") ==
                fingerprint_of("json = /c  in  d\nmcp_tool = a\nmcp_tool = b\nquery = e=f"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_named_like_its_row_and_owns_its_keys),
        cmocka_unit_test(a_rule_holds_only_the_conditions_that_it_uses_in_the_order_of_trial),
        cmocka_unit_test(rules_that_ask_different_things_of_a_body_have_different_fingerprints),
        cmocka_unit_test(a_fingerprint_ignores_spelling_and_conditions_on_the_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
