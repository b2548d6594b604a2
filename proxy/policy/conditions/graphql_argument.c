/* graphql_argument = TYPE.FIELD ARGUMENT in PATTERN, ... */
#include "policy/graphql_scope.h"

#include "keygate/inspect/search.h"

/* One line. */
struct graphql_argument {
    struct slice field;     /* TYPE.FIELD, as a pattern */
    struct field_test test; /* its field is ARGUMENT, ARGUMENT/ARGUMENT or ARGUMENT:QUALIFIER */
};

struct graphql_arguments {
    struct graphql_argument *items;
    size_t count;
};

static bool is_argument_character(char c)
{
    return scope_is_name_character(c) || ascii_is_one_of(c, "./:-");
}

static void read_graphql_argument(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value;
    struct graphql_argument argument = { .field = field_test_take_word(&rest) };
    const struct field_test *test = &argument.test;
    if (!scope_check_typed_field(loader, argument.field))
        return;
    bool ok = field_test_parse(loader, rest, &argument.test) && test->patterns.count > 0 &&
              !test->is_negated && !test->is_about_lines && slice_all(test->field, is_argument_character);
    int forms = slice_has(test->field, '/') + slice_has(test->field, ':') + test->is_about_keys;
    if (ok && forms <= (test->orders ? 0 : 1))
        ARENA_PUSH(loader->arena, (struct graphql_arguments *)field, argument);
    else
        LOADER_ERROR(loader,
                     "'%.*s' is not a condition: write 'TYPE.FIELD ARGUMENT in A, B', where ARGUMENT may "
                     "be 'a.b', 'a/b', 'a:qualifier' or 'a keys'; or 'TYPE.FIELD a.b <= NUMBER'",
                     SLICE_ARG(value));
}

static void finish(struct loader *loader, struct rule *rule, void *data)
{
    const struct graphql_arguments *arguments = data;
    for (size_t i = 0; i < arguments->count; i++)
        scope_check_is_reached(loader, rule, arguments->items[i].field);
}

static size_t count_slashes(struct slice text)
{
    size_t count = 0;
    for (struct slice before; slice_take_until(&text, '/', &before);)
        count++;
    return count;
}

/* As in a path, only `**` crosses a slash. */
static bool value_is_listed(struct scope_walk *walk, struct strings patterns, struct slice value)
{
    struct room room;
    for (size_t i = 0; i < patterns.count; i++) {
        struct slice pattern = fill_text(slice_of(patterns.items[i]), walk->facts->values, &room);
        bool spans = slice_find(pattern, SLICE("**")) < pattern.len;
        if (scope_fits(walk, pattern, value) && (spans || count_slashes(pattern) == count_slashes(value)))
            return true;
    }
    return false;
}

enum finding { FOUND_NONE, FOUND_LISTED, FOUND_OTHER };

/* FOUND_LISTED if the argument has exactly one value, which can be read. */
static enum finding find_only_value(struct scope_walk *walk, struct slice path, struct slice *text)
{
    enum finding finding = FOUND_NONE;
    struct graphql_scalar scalar;
    for (struct slice rest = buffer_slice(&walk->scalars); graphql_take_scalar(&rest, &scalar);) {
        if (!slice_equal(scalar.path, path))
            continue;
        if (finding != FOUND_NONE || scalar.kind == SCALAR_UNREAD)
            return FOUND_OTHER;
        finding = FOUND_LISTED;
        *text = scalar.text;
    }
    return finding;
}

/* Each item of a list is one value. */
static enum finding judge_values(struct scope_walk *walk, const struct field_test *test)
{
    enum finding finding = FOUND_NONE;
    struct graphql_scalar scalar;
    for (struct slice rest = buffer_slice(&walk->scalars); graphql_take_scalar(&rest, &scalar);) {
        if (!slice_skip(&scalar.path, test->field) || (scalar.path.len > 0 && scalar.path.ptr[0] != '.'))
            continue;
        if (scalar.path.len > 0 || scalar.kind == SCALAR_UNREAD)
            return FOUND_OTHER;
        if (test->orders ? !field_test_compare(test, false, scalar.text, false, walk->facts->values)
                         : !value_is_listed(walk, test->patterns, scalar.text))
            return FOUND_OTHER;
        finding = FOUND_LISTED;
    }
    return finding;
}

/* For `a/b`: the values of both, with a slash between them. */
static enum finding judge_joined(struct scope_walk *walk, const struct field_test *test)
{
    struct buffer joined = { 0 };
    size_t parts = 0, found = 0, missing = 0;
    for (struct slice rest = test->field, text; rest.len > 0; parts++) {
        enum finding finding = find_only_value(walk, slice_next(&rest, '/'), &text);
        missing += finding == FOUND_NONE;
        if (finding != FOUND_LISTED || text.len == 0 || slice_has(text, '/'))
            continue;
        buffer_add_text(&joined, found++ > 0 ? "/" : "");
        buffer_add(&joined, text);
    }
    bool is_listed =
        found == parts && !joined.failed && value_is_listed(walk, test->patterns, buffer_slice(&joined));
    buffer_free(&joined);
    if (missing == parts)
        return FOUND_NONE;
    return is_listed ? FOUND_LISTED : FOUND_OTHER;
}

/* For `a:qualifier` and `a keys`, where the argument is the text of a search. */
static enum finding judge_search(struct scope_walk *walk, const struct field_test *test)
{
    struct slice wanted = test->field;
    struct search_cursor cursor = { 0 };
    enum finding finding = find_only_value(walk, slice_next(&wanted, ':'), &cursor.rest);
    if (finding != FOUND_LISTED)
        return finding;
    walk->facts->body->memo.effort += cursor.rest.len * EFFORT_EACH_VALUE;
    bool is_bound = test->is_about_keys;
    for (struct search_qualifier qualifier; search_next(&cursor, &qualifier);) {
        if (!test->is_about_keys && !slice_equal_nocase(qualifier.name, wanted))
            continue;
        if (!value_is_listed(walk, test->patterns, test->is_about_keys ? qualifier.name : qualifier.value))
            return FOUND_OTHER;
        is_bound |= qualifier.is_binding && slice_equal(qualifier.name, wanted);
    }
    if (cursor.is_doubtful)
        return FOUND_OTHER;
    return is_bound ? FOUND_LISTED : FOUND_NONE;
}

static enum finding judge_argument(struct scope_walk *walk, const struct field_test *test)
{
    walk->facts->body->memo.effort += walk->scalars.len;
    if (test->is_about_keys || slice_has(test->field, ':'))
        return judge_search(walk, test);
    return slice_has(test->field, '/') ? judge_joined(walk, test) : judge_values(walk, test);
}

bool scope_judge_arguments(struct scope_walk *walk, const struct graphql_field *field, bool *is_named)
{
    for (size_t i = 0; i < walk->arguments->count; i++) {
        const struct graphql_argument *argument = &walk->arguments->items[i];
        if (!scope_names_field(walk, argument->field, field))
            continue;
        if (!scope_read_arguments(walk, field))
            return false;
        enum finding finding = judge_argument(walk, &argument->test);
        if (finding == FOUND_OTHER || (finding == FOUND_NONE && argument->test.verb == FIELD_IN))
            return scope_refuse(walk, MISMATCH_GRAPHQL_ARGUMENT, i, field, SLICE(""));
        *is_named |= finding == FOUND_LISTED;
    }
    return true;
}

static void describe(const void *data, struct buffer *out)
{
    const struct graphql_arguments *arguments = data;
    for (size_t i = 0; i < arguments->count; i++) {
        buffer_printf(out, "%.*s\n", SLICE_ARG(arguments->items[i].field));
        field_test_describe(&arguments->items[i].test, out);
    }
}

static const struct key keys[] = {
    { "graphql_argument", KEY_LINES, read_graphql_argument, 0, "any",
      "`T.F ARGUMENT in A, B` requires that argument wherever the field is asked for, or with `ARGUMENT?` "
      "lets it be missing. `input.team.key` names an input field, and `owner/name` joins two arguments. "
      "`query:repo` is each `repo:VALUE` in the text of a search; combine it with `query keys`, which is "
      "each qualifier's name and each `OR` and `NOT`. Here `*` does not cross a slash, and a block string "
      "or an unusual escape matches nothing. `T.F first <= 50` compares a number." },
    { 0 },
};

DEFINE_BODY_CONDITION(GRAPHQL_ARGUMENT, graphql_argument, .keys = keys,
                      .size = sizeof(struct graphql_arguments), .takes_variables = true, .finish = finish,
                      .match = match_real_body, .need = NULL, .conclude = NULL, .describe = describe,
                      .write_cause = scope_write_cause);
