/* Reads field tests, and words them for fingerprints and diagnoses. */
#include "field_tests.h"

#include "keygate/inspect/json.h"

enum { BOUND_EXPONENT_LEN_MAX = 6 };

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

/* 0 if the line starts with none of <, <=, > and >=. */
static unsigned take_comparison(struct slice *line)
{
    unsigned orders = 0;
    if (slice_skip(line, SLICE("<")))
        orders = ORDER_BELOW;
    else if (slice_skip(line, SLICE(">")))
        orders = ORDER_ABOVE;
    return orders && slice_skip(line, SLICE("=")) ? orders | ORDER_EQUAL : orders;
}

/* A value's exponent is exact only up to a limit, which a bound must stay far below. */
static bool is_bound(struct slice text)
{
    size_t mantissa_len = size_min(slice_find(text, SLICE("e")), slice_find(text, SLICE("E")));
    return json_spells_number(text) && text.len - mantissa_len <= BOUND_EXPONENT_LEN_MAX;
}

static void read_bound(struct loader *loader, struct slice text, struct field_test *test)
{
    bool is_variable = variable_first_name(text).len + 2 == text.len && slice_starts_with(text, SLICE("{"));
    if (!is_variable && !is_bound(text))
        LOADER_ERROR(loader,
                     "'%.*s' is not a number: write one such as 8000, -1 or 0.25, with no commas or unit",
                     SLICE_ARG(text));
    read_pattern(loader, text, &test->patterns);
}

bool field_test_parse(struct loader *loader, struct slice line, struct field_test *test)
{
    *test = (struct field_test){ .field = field_test_take_word(&line) };
    loader_refuse_variable(loader, test->field, "the name of a field or header");
    bool is_optional = slice_ends_with(test->field, SLICE("?"));
    test->field.len -= is_optional;
    if ((test->orders = take_comparison(&line))) {
        test->verb = is_optional ? FIELD_IN_IF_PRESENT : FIELD_IN;
        if (line.len > 0)
            read_bound(loader, slice_trim(line), test);
        return test->patterns.count > 0;
    }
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
    buffer_printf(out, "%d%u%d%d%d%.*s\n", (int)test->verb, test->orders, test->is_negated,
                  test->is_about_keys, test->is_about_lines, SLICE_ARG(test->field));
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
