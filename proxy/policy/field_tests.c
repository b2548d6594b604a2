/* Reads field tests, and words them for fingerprints and diagnoses. */
#include "field_tests.h"

struct slice field_test_take_word(struct slice *rest)
{
    struct slice word;
    if (!slice_skip(rest, SLICE("\"")) || !slice_take_until(rest, '"', &word)) {
        word = slice_head(*rest, size_min(slice_find(*rest, SLICE(" ")), slice_find(*rest, SLICE("\t"))));
        *rest = slice_from(*rest, word.len);
    }
    *rest = slice_trim(*rest);
    return word;
}

bool field_test_parse(struct loader *loader, struct slice line, struct field_test *test)
{
    *test = (struct field_test){ .field = field_test_take_word(&line) };
    loader_refuse_variable(loader, test->field, "the name of a field or header");
    bool is_optional = slice_ends_with(test->field, SLICE("?"));
    test->field.len -= is_optional;
    struct slice verb = field_test_take_word(&line);
    test->is_about_keys = slice_equal_nocase(verb, SLICE("keys"));
    test->is_about_lines = slice_equal_nocase(verb, SLICE("lines"));
    if (test->is_about_keys || test->is_about_lines)
        verb = field_test_take_word(&line);
    test->is_negated = slice_equal_nocase(verb, SLICE("not"));
    if (slice_equal_nocase(test->is_negated ? field_test_take_word(&line) : verb, SLICE("in"))) {
        test->verb = is_optional ? FIELD_IN_IF_PRESENT : FIELD_IN;
        for (struct slice item; ini_take_item(&line, loader->arena, &item);)
            read_pattern(loader, item, &test->patterns);
        return test->patterns.count > 0;
    }
    test->verb = slice_equal_nocase(verb, SLICE("present")) ? FIELD_PRESENT : FIELD_ABSENT;
    return !is_optional && !test->is_about_keys && !test->is_about_lines && line.len == 0 &&
           (test->verb == FIELD_PRESENT || slice_equal_nocase(verb, SLICE("absent")));
}

void field_test_describe(const struct field_test *test, struct buffer *out)
{
    buffer_printf(out, "%d%d%d%d%.*s\n", (int)test->verb, test->is_negated, test->is_about_keys,
                  test->is_about_lines, SLICE_ARG(test->field));
    describe_patterns(&test->patterns, out);
}

void field_tests_describe(const void *tests, struct buffer *out)
{
    const struct field_tests *list = tests;
    for (size_t i = 0; i < list->count; i++)
        field_test_describe(&list->items[i], out);
}

void field_tests_write_cause(const void *tests, const struct cause *cause, struct buffer *out)
{
    const struct field_tests *list = tests;
    buffer_printf(out, "the field %.*s", SLICE_ARG(list->items[cause->line].field));
    if (cause->value.len > 0 && !cause->is_for_log)
        buffer_printf(out, ", which is '%.*s'", SLICE_ARG(cause->value));
}
