/* header = NAME in PATTERN, ... */
#include "policy/field_tests.h"

static void read_header(struct loader *loader, struct slice value, void *field)
{
    struct field_test test;
    if (!field_test_parse(loader, value, &test) || test.is_about_keys || test.is_about_lines ||
        !is_token(test.field) || slice_find(test.field, SLICE("*")) < test.field.len - 1) {
        LOADER_ERROR(loader, "'%.*s' is not a condition: write " FIELD_TEST_FORMS("Name"), SLICE_ARG(value));
        return;
    }
    if (field_is_hop_by_hop(test.field) || slice_equal_nocase(test.field, SLICE("host")) ||
        slice_equal_nocase(test.field, SLICE("expect")))
        LOADER_ERROR(loader, "keygate writes %.*s itself, so a rule cannot test it", SLICE_ARG(test.field));
    /* A trailer of this name is dropped, since it would come after the decision. */
    read_texts(loader, test.field, &loader_policy(loader)->judged_headers);
    ARENA_PUSH(loader->arena, (struct field_tests *)field, test);
}

static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    bool holds = field_tests_match_headers(data, matches_widely(rule, subject), subject->request->fields,
                                           subject->facts->values);
    return holds ? MATCHES : DIFFERS_IN(HEADER);
}

static const struct key keys[] = {
    { "header", KEY_LINES, read_header, 0, "any",
      "A condition on a header, such as `X-Mode in fast, safe` or `X-Debug-* absent`. Each line of a "
      "repeated header is one value. A rule cannot see `Host`, framing or hop-by-hop headers, and a trailer "
      "that any rule names is dropped." },
    { 0 },
};

DEFINE_CONDITION(HEADER, header, .reads = READS_HEADERS, .keys = keys, .size = sizeof(struct field_tests),
                 .takes_variables = true, .finish = NULL, .match = match, .need = NULL, .covers = NULL);
