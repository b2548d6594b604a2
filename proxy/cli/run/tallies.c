#include "tallies.h"

#include "keygate/admin/views.h"
#include "keygate/base/budget.h"
#include "keygate/control/tally.h"

enum { BUDGET_ROWS_MAX = 512, ROW_TEXT_MAX = 1024, SUMS_MAX = 16 };
#define COUNT_MAX ((long long)1 << 50)

static void add_count(json_t *sum, const json_t *more, const char *key)
{
    long long count = number_at(more, key);
    count = number_at(sum, key) + (count < 0 || count > COUNT_MAX ? 0 : count);
    json_object_set_new(sum, key, json_integer(count > COUNT_MAX ? COUNT_MAX : count));
}

static void copy_text(json_t *to, const json_t *from, const char *key)
{
    struct slice text = slice_head(slice_at(from, key), ROW_TEXT_MAX);
    if (text.ptr && !slice_has(text, '\0'))
        json_object_set_new(to, key, view_text(text));
}

static json_t *member_of(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

/* The row with the same `key` and code, or a new one if there is room. Otherwise NULL. */
static json_t *row_for(json_t *rows, const json_t *like, const char *key, size_t most)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (text_is(row, key, text_at(like, key)) && text_is(row, "code", text_at(like, "code")))
            return row;
    }
    if (json_array_size(rows) >= most)
        return NULL;
    json_t *row = json_pack("{sn}", key);
    copy_text(row, like, key);
    copy_text(row, like, "code");
    return json_array_append_new(rows, row) == 0 ? row : NULL;
}

/* Each node has ranked its refusals. The first of the heaviest comes first. */
static void rank(json_t *rows)
{
    for (size_t i = 1; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (number_at(row, "weight") > number_at(json_array_get(rows, 0), "weight")) {
            json_array_insert(rows, 0, row);
            json_array_remove(rows, i + 1);
        }
    }
}

static void add_side(json_t *side, const json_t *more)
{
    json_t *rows = member_of(side, "first", json_array);
    const json_t *others = json_object_get(more, "first");
    add_count(side, more, "total");
    for (size_t i = 0; i < size_min(json_array_size(others), TALLY_ROWS); i++) {
        const json_t *other = json_array_get(others, i);
        json_t *row = row_for(rows, other, "what", TALLY_ROWS);
        add_count(row, other, "count");
        if (!json_object_get(row, "id")) {
            copy_text(row, other, "id");
            copy_text(row, other, "cause");
        }
        if (flag_at(other, "needs_edit"))
            json_object_set_new(row, "needs_edit", json_true());
        if (number_at(other, "weight") > number_at(row, "weight"))
            json_object_set(row, "weight", json_object_get(other, "weight"));
    }
    rank(rows);
}

static void add_sums(json_t *sums, const json_t *others)
{
    static const char *const counts[] = { "calls",         "input_tokens",       "output_tokens",
                                          "cached_tokens", "cache_write_tokens", "unpriced",
                                          "estimated" };
    for (size_t i = 0; i < size_min(json_array_size(others), SUMS_MAX); i++) {
        const json_t *other = json_array_get(others, i);
        json_t *sum = row_for(sums, other, "name", SUMS_MAX);
        for (size_t j = 0; j < COUNT_OF(counts); j++)
            add_count(sum, other, counts[j]);
        uint64_t cost = amount_of_view(UNIT_MONEY, json_object_get(sum, "cost")) +
                        amount_of_view(UNIT_MONEY, json_object_get(other, "cost"));
        json_object_set_new(sum, "cost", amount_view(UNIT_MONEY, cost));
    }
}

void tallies_add(json_t *sum, const json_t *answer)
{
    static const char *const sides[] = { "allowed", "refused", "queued", "mocked" };
    if (!answer)
        return;
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        add_side(member_of(sum, sides[i], json_object), json_object_get(answer, sides[i]));
    json_t *usage = member_of(sum, "usage", json_object), *budgets = json_object_get(answer, "budgets");
    for (enum usage_grouping grouping = 0; grouping < USAGE_GROUPINGS; grouping++) {
        const char *name = usage_grouping_names[grouping];
        add_sums(member_of(usage, name, json_array), json_object_get(json_object_get(answer, "usage"), name));
    }
    if (!json_object_get(sum, "budgets") && json_is_array(budgets) &&
        json_array_size(budgets) <= BUDGET_ROWS_MAX)
        json_object_set(sum, "budgets", budgets);
    if (!json_object_get(sum, "warning"))
        copy_text(sum, answer, "warning");
}
