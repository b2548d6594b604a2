/* query = NAME=PATTERN */
#include "policy/condition.h"

#include "keygate/base/encoding.h"
#include "keygate/http/query.h"

struct query_test {
    struct slice name, pattern;
};

/* All must hold. */
struct query_tests {
    struct query_test *items;
    size_t count;
};

static void read_query(struct loader *loader, struct slice value, void *field)
{
    struct query_tests *tests = field;
    struct slice pattern = value, name;
    if (!slice_take_until(&pattern, '=', &name) || slice_trim(name).len == 0)
        LOADER_ERROR(loader, "'%.*s' is not NAME=PATTERN; put a pattern that has a comma in double quotes",
                     SLICE_ARG(value));
    else if (pattern.len > GLOB_MAX)
        LOADER_ERROR(loader, "a query pattern has at most %d bytes", GLOB_MAX);
    else if (!loader_refuse_variable(loader, name, "the name of a query parameter"))
        ARENA_PUSH(
            loader->arena, tests,
            ((struct query_test){ slice_trim(name),
                                  loader_compile_variables(loader, slice_trim(pattern), TEXT_DELIMITER) }));
}

/* An allow rule needs the parameter, and all of its values to match. A deny rule needs any one. */
static bool query_matches(const struct query_test *test, struct slice query, bool denies)
{
    struct query_cursor cursor = { .rest = query };
    struct buffer value = { 0 };
    bool present = false, any = false, all = true;
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        enum name_match name = parameter_is_named(&parameter, test->name);
        if (name == NAME_DIFFERS)
            continue;
        present |= name == NAME_EQUALS;
        /* Servers that split at a semicolon see only the start of the value. */
        struct slice whole = parameter.value;
        struct slice values[] = { whole, slice_head(whole, slice_find(whole, SLICE(";"))) };
        for (size_t i = 0; i < (denies ? 2U : 1U); i++) {
            buffer_truncate(&value, 0);
            percent_decode_form(values[i], &value);
            bool matches = value.failed ? denies : glob_match_value(test->pattern, buffer_slice(&value));
            any |= matches;
            all &= matches;
        }
    }
    buffer_free(&value);
    return denies ? any : present && all;
}

static bool is_withheld(struct slice name, struct slice withheld)
{
    struct query_cursor cursor = { .rest = withheld };
    for (struct parameter parameter; query_next(&cursor, &parameter);) {
        if (parameter_is_named(&parameter, name) != NAME_DIFFERS)
            return true;
    }
    return slice_equal(withheld, SLICE("*"));
}

static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    const struct query_tests *tests = data;
    bool is_unseen = false;
    for (size_t i = 0; i < tests->count; i++) {
        struct room room;
        struct query_test test = tests->items[i];
        test.pattern = fill_text(test.pattern, subject->facts->values, &room);
        if (is_withheld(test.name, subject->facts->withheld))
            is_unseen = true;
        else if (!query_matches(&test, subject->request->query, matches_widely(rule, subject)))
            return DIFFERS_IN(QUERY);
    }
    return is_unseen ? UNSEEN_BY(QUERY) : MATCHES;
}

static bool has_test(const struct query_tests *tests, const struct query_test *wanted)
{
    for (size_t i = 0; i < tests->count; i++) {
        const struct query_test *each = &tests->items[i];
        if (slice_equal(each->name, wanted->name) && slice_equal(each->pattern, wanted->pattern))
            return true;
    }
    return false;
}

static bool covers(const void *wide, const void *narrow)
{
    const struct query_tests *tests = wide;
    for (size_t i = 0; i < tests->count; i++) {
        if (!has_test(narrow, &tests->items[i]))
            return false;
    }
    return true;
}

static const struct key keys[] = {
    { "query", KEY_LIST, read_query, 0, "any",
      "Conditions of the form `NAME=PATTERN`, all of which must hold for the decoded query." },
    { 0 },
};

DEFINE_CONDITION(QUERY, query, .reads = READS_QUERY, .keys = keys, .size = sizeof(struct query_tests),
                 .takes_variables = true, .finish = NULL, .match = match, .need = NULL, .covers = covers);
