/* Lines such as `FIELD in A, B` or `FIELD <= 5`, as the header, json, form and graphql_argument conditions
 * have them. */
#pragma once

#include "condition.h"

/* How a value may stand to a bound. */
enum { ORDER_BELOW = 1, ORDER_EQUAL = 2, ORDER_ABOVE = 4 };

/* One such line. */
struct field_test {
    struct slice field; /* a JSON pointer, or the name of a header, a form's field or an argument */
    enum { FIELD_IN, FIELD_IN_IF_PRESENT, FIELD_PRESENT, FIELD_ABSENT } verb;
    struct strings patterns;
    unsigned orders;     /* for a comparison, the ORDER_ bits that satisfy it; its one pattern is the bound */
    bool is_negated;     /* `not in` */
    bool is_about_lines; /* `lines in`: each line of a value is a value */
    bool is_about_keys;  /* `keys in`: the names of its members stand for its values */
};

/* All must hold. */
struct field_tests {
    struct field_test *items;
    size_t count;
};

/* For an error that says how such a line is written. */
#define FIELD_TEST_FORMS(field)                                                                          \
    "'" field " in A, B', '" field "? in A, B', '" field " not in A, B', '" field " <= NUMBER', '" field \
    " present' or '" field " absent'"

/* Takes a word, or a text in double quotes, and the white space after it. */
struct slice field_test_take_word(struct slice *rest);
/* False if the line has none of the forms. */
MUST_USE bool field_test_parse(struct loader *loader, struct slice line, struct field_test *test);

/*
 * Whether a value satisfies a comparison. One that is no plain number does only if `is_wide`. `is_number`
 * says that it is a JSON number, and not text. `values` are the sandbox's, here and below.
 */
bool field_test_compare(const struct field_test *test, bool is_wide, struct slice text, bool is_number,
                        struct slice values);
bool field_tests_match_headers(const struct field_tests *tests, bool is_wide, struct fields fields,
                               struct slice values);
/* Judges the JSON `document` in the body; or, if that is NULL, the body as a form. */
struct match field_tests_match_body(const struct field_tests *tests, bool is_wide, struct inspection *body,
                                    const struct slice *document, struct slice values);

/* As a kind's `describe` does, for one line. */
void field_test_describe(const struct field_test *test, struct buffer *out);
/* The `describe` of a kind whose data is a struct field_tests. */
void field_tests_describe(const void *tests, struct buffer *out);
/* The `write_cause` of such a kind. */
void field_tests_write_cause(const void *tests, const struct cause *cause, struct buffer *out);
