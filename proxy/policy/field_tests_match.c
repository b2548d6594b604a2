/* Judges field tests against headers, JSON and forms. */
#include "field_tests.h"

#include "keygate/base/glob.h"
#include "keygate/inspect/fields.h"
#include "keygate/inspect/json.h"

enum { EFFORT_EACH_STEP = 4 }; /* of a pattern over a value */

struct tally {
    struct field_visitor visitor;
    const struct field_test *test;
    struct inspection *body; /* NULL for headers, which are too small to need their effort counted */
    struct slice values;
    bool is_wide;
    bool found, found_astray, missing;
    bool some_match, some_differ;
    char decisive[CULPRIT_MAX]; /* the first value that a deny matches, or that an allow does not */
    size_t decisive_len;
};

/* `*` stops at the edge of an address, so a deny would miss one that has a name or others beside it. */
static bool holds_address(struct slice pattern, struct slice text, uint64_t *steps_left)
{
    for (size_t len = 0; slice_has(pattern, '@') && text.len > 0 && *steps_left > 0;
         text = slice_from(text, len + 1)) {
        for (len = 0; len < text.len && !ascii_is_one_of(text.ptr[len], ",;<>\"() \t\r\n");)
            len++;
        *steps_left -= size_min(*steps_left, len + 1);
        if (len > 0 && glob_match_value_within(pattern, slice_head(text, len), true, steps_left))
            return true;
    }
    return false;
}

static bool value_matches(struct slice pattern, const struct field_value *value, bool is_generous,
                          uint64_t *steps_left)
{
    *steps_left -= size_min(*steps_left, pattern.len);
    if (value->kind == FIELD_TEXT)
        return glob_match_value_within(pattern, value->text, is_generous, steps_left) ||
               (is_generous && holds_address(pattern, value->text, steps_left));
    if (value->kind != FIELD_NUMBER || !json_spells_number(pattern))
        return value->kind != FIELD_STRUCTURE &&
               glob_match_value_within(pattern, value->text, false, steps_left);
    struct buffer number = { 0 };
    json_write_meaning(pattern, &number);
    bool is_equal = slice_equal(buffer_slice(&number), value->text);
    buffer_free(&number);
    return is_equal;
}

/* In text, one server reads 9999e-9 as next to nothing, and another as 9999. */
bool field_test_compare(const struct field_test *test, bool is_wide, struct slice text, bool is_number,
                        struct slice values)
{
    struct room room;
    int order;
    if ((!is_number && slice_has_nocase(text, SLICE("e"))) ||
        !json_compare_numbers(text, fill_text(slice_of(test->patterns.items[0]), values, &room), &order))
        return is_wide;
    if (order == 0)
        return test->orders & ORDER_EQUAL;
    return test->orders & (order < 0 ? ORDER_BELOW : ORDER_ABOVE);
}

static bool is_in_list(const struct tally *tally, const struct field_value *value)
{
    const struct field_test *test = tally->test;
    bool is_listed = false;
    uint64_t allowed = tally->body ? inspection_effort_left(tally->body) / EFFORT_EACH_STEP : UINT64_MAX,
             left = allowed;
    struct room room;
    /* Matching is generous where that keeps more out. */
    for (size_t i = 0; i < test->patterns.count && !is_listed; i++)
        is_listed = value_matches(fill_text(slice_of(test->patterns.items[i]), tally->values, &room), value,
                                  tally->is_wide != test->is_negated, &left);
    if (tally->body)
        tally->body->memo.effort += (allowed - left + (left == 0)) * EFFORT_EACH_STEP;
    return value->kind == FIELD_STRUCTURE ? tally->is_wide && test->is_negated
                                          : is_listed != test->is_negated;
}

static bool is_in_range(const struct tally *tally, const struct field_value *value)
{
    if (tally->body)
        tally->body->memo.effort += value->text.len + strlen(tally->test->patterns.items[0]);
    return field_test_compare(tally->test, tally->is_wide, value->text, value->kind == FIELD_NUMBER,
                              tally->values);
}

static void count(struct field_visitor *visitor, const struct field_value *value)
{
    struct tally *tally = CONTAINER_OF(visitor, struct tally, visitor);
    if (value->kind == FIELD_MISSING) {
        tally->missing |= !value->is_stray;
        return;
    }
    *(value->is_stray ? &tally->found_astray : &tally->found) = true;
    const struct field_test *test = tally->test;
    bool matches = test->orders ? is_in_range(tally, value) : is_in_list(tally, value);
    *(matches ? &tally->some_match : &tally->some_differ) = true;
    if (matches == tally->is_wide && test->patterns.count > 0 && tally->decisive_len == 0 &&
        value->text.len > 0 && value->text.len <= CULPRIT_MAX) {
        memcpy(tally->decisive, value->text.ptr, value->text.len);
        tally->decisive_len = value->text.len;
    }
}

/* Servers that look for commands at the start of a line drop CR first, wherever it stands. */
static void count_lines(struct field_visitor *visitor, const struct field_value *value)
{
    struct inspection *body = CONTAINER_OF(visitor, struct tally, visitor)->body;
    if (value->kind != FIELD_TEXT || value->text.len == 0) {
        count(visitor, value);
        return;
    }
    struct buffer line = { .cap = SIZE_MAX };
    for (struct slice rest = value->text; rest.len > 0 && inspection_effort_left(body) > 0;) {
        buffer_truncate(&line, 0);
        for (struct slice written = slice_next(&rest, '\n'); written.len > 0;)
            buffer_add(&line, slice_next(&written, '\r'));
        body->memo.effort += EFFORT_EACH_VALUE + line.len;
        count(visitor, &(struct field_value){ FIELD_TEXT, slice_trim(buffer_slice(&line)), value->is_stray });
    }
    buffer_free(&line);
}

static bool holds(const struct tally *tally)
{
    bool is_wide = tally->is_wide;
    bool everywhere = tally->found && !tally->missing, anywhere = tally->found || tally->found_astray;
    switch (tally->test->verb) {
    case FIELD_IN:
        /* An amount that is left out may mean all of it, or no limit. */
        if (is_wide && tally->test->orders && !everywhere)
            return true;
        return is_wide ? tally->some_match : everywhere && !tally->some_differ;
    case FIELD_IN_IF_PRESENT:
        return is_wide ? tally->some_match || !everywhere : !tally->some_differ;
    case FIELD_PRESENT:
        return is_wide ? anywhere : everywhere;
    case FIELD_ABSENT:
        return is_wide ? !everywhere : !anywhere;
    }
    return false;
}

static void visit_headers(struct fields fields, struct slice wanted, struct field_visitor *visitor)
{
    struct slice stem = slice_head(wanted, slice_find(wanted, SLICE("*")));
    for (size_t i = 0; i < fields.count; i++) {
        struct slice name = fields.items[i].name;
        if (field_name_fits(name, wanted))
            visitor->visit(visitor, &(struct field_value){ FIELD_TEXT, fields.items[i].value,
                                                           !slice_skip_nocase(&name, stem) });
    }
}

bool field_tests_match_headers(const struct field_tests *tests, bool is_wide, struct fields fields,
                               struct slice values)
{
    for (size_t i = 0; i < tests->count; i++) {
        struct tally tally = {
            .visitor.visit = count, .test = &tests->items[i], .values = values, .is_wide = is_wide
        };
        visit_headers(fields, tally.test->field, &tally.visitor);
        if (!holds(&tally))
            return false;
    }
    return true;
}

struct match field_tests_match_body(const struct field_tests *tests, bool is_wide, struct inspection *body,
                                    const struct slice *document, struct slice values)
{
    enum mismatch key = document ? MISMATCH_JSON : MISMATCH_FORM;
    struct match match = MATCHES;
    for (size_t i = 0; i < tests->count; i++) {
        struct tally tally = { .visitor = { tests->items[i].is_about_lines ? count_lines : count,
                                            tests->items[i].is_about_keys },
                               .test = &tests->items[i],
                               .body = body,
                               .values = values,
                               .is_wide = is_wide };
        /* Of a call that is only supposed, the arguments could be any: so an allow may hold, and a deny need
         * not. */
        if (body->is_supposed && slice_starts_with(tally.test->field, SLICE("/params/arguments"))) {
            if (is_wide)
                return DIFFERS_IN(JSON);
            continue;
        }
        struct obstacle obstacle = document
                                       ? json_field_visit(body, *document, tally.test->field, &tally.visitor)
                                       : form_field_visit(body, tally.test->field, &tally.visitor);
        if (obstacle.kind)
            return match_obstructed(obstacle);
        struct slice decisive = { tally.decisive, tally.decisive_len };
        if (!holds(&tally))
            return (struct match){ .mismatch = key,
                                   .culprit = is_wide ? (struct culprit){ 0 }
                                                      : culprit_keep(body, key, i, decisive) };
        if (is_wide && !match.culprit.key)
            match.culprit = culprit_keep(body, key, i, decisive);
    }
    return match;
}
