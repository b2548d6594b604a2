/* form = FIELD in PATTERN, ... */
#include "policy/field_tests.h"

#include "keygate/inspect/media.h"

static void read_form(struct loader *loader, struct slice value, void *field)
{
    struct field_test test;
    slice_skip(&value, SLICE("/"));
    if (!field_test_parse(loader, value, &test) || test.is_about_keys || test.field.len == 0 ||
        test.field.len > GLOB_MAX)
        LOADER_ERROR(loader, "'%.*s' is not a condition: write " FIELD_TEST_FORMS("field"), SLICE_ARG(value));
    else
        ARENA_PUSH(loader->arena, (struct field_tests *)field, test);
}

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    (void)data;
    if (rule->body.protocol != PROTOCOL_NONE)
        LOADER_ERROR(
            loader,
            "'form' cannot go with 'git_ref', 'graphql', 'mcp_tool' or 'mail_to', which read no form");
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    if (rule_condition(rule, &json_condition) && media_of(facts->body->request->fields) == MEDIA_JSON)
        return MATCHES; /* a rule with both goes by the body's type */
    return field_tests_match_body(data, is_wide, facts->body, NULL, facts->values);
}

static const struct key keys[] = {
    { "form", KEY_LINES, read_form, 0, "any",
      "A condition on a field of a URL-encoded or `multipart/form-data` body, written like `json` but "
      "without `keys`. The name may contain `*`. A form that starts like a JSON object is refused." },
    { 0 },
};

DEFINE_BODY_CONDITION(FORM, form, .keys = keys, .size = sizeof(struct field_tests), .takes_variables = true,
                      .finish = finish, .match = match_real_body, .need = NULL, .conclude = conclude,
                      .describe = field_tests_describe, .write_cause = field_tests_write_cause);
