/* What is taken from a remote server's answers. Each is built anew from the parts that are known. */
#include "internal.h"

#include "cli/target.h"

#include "keygate/base/budget.h"

enum { ITEMS_MAX = 512, TEXT_MAX = 32 * 1024, ROW_TEXT_MAX = 1024, SUMS_MAX = 16 };
#define COUNT_MAX ((long long)1 << 50)

static bool is_plain_text(const json_t *value)
{
    struct slice text = slice_of_json(value);
    return text.ptr && text.len <= TEXT_MAX && !slice_has(text, '\0');
}

static json_t *take_texts(const json_t *list)
{
    json_t *texts = json_array();
    for (size_t i = 0; i < size_min(json_array_size(list), ITEMS_MAX); i++) {
        if (is_plain_text(json_array_get(list, i)))
            json_array_append(texts, json_array_get(list, i));
    }
    return texts;
}

static bool is_word_character(char c)
{
    return c > ' ' && c < 0x7f;
}

static bool is_word(struct slice text)
{
    return text.len > 0 && text.len <= ROW_TEXT_MAX && slice_all(text, is_word_character);
}

/* The jail is planned by HOME and TERM, so those are this machine's to say. */
static bool may_be_set(struct slice name)
{
    return is_word(name) && !slice_has(name, '=') && !target_is_variable(name) &&
           !slice_equal(name, SLICE("HOME")) && !slice_equal(name, SLICE("TERM"));
}

static json_t *take_variables(json_t *sent)
{
    json_t *variables = json_object(), *value;
    const char *name;
    json_object_foreach(sent, name, value) {
        if (may_be_set(slice_of(name)) && is_plain_text(value) && json_object_size(variables) < ITEMS_MAX)
            json_object_set(variables, name, value);
    }
    return variables;
}

static json_t *take_git_logins(const json_t *list)
{
    json_t *logins = json_array();
    for (size_t i = 0; i < size_min(json_array_size(list), ITEMS_MAX); i++) {
        json_t *login = json_array_get(list, i);
        if (is_word(slice_at(login, "host")) && is_word(slice_at(login, "user")) &&
            is_word(slice_at(login, "password")))
            json_array_append(logins, login);
    }
    return logins;
}

json_t *answer_take_sandbox(const json_t *answer, struct error *error)
{
    static const char *const lists[] = { "other_ports", "captured", "credentials_lost", "credentials_to_add",
                                         "credentials_without_key" };
    if (!name_is_valid(slice_at(answer, "name"))) {
        error_format(error, "the server gave the sandbox no valid name");
        return NULL;
    }
    json_t *sandbox = json_pack("{ss ss so so}", "name", text_at(answer, "name"), "state",
                                text_is(answer, "state", "paused") ? "paused" : "active", "variables",
                                take_variables(json_object_get(answer, "variables")), "git_logins",
                                take_git_logins(json_object_get(answer, "git_logins")));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_object_set_new(sandbox, lists[i], take_texts(json_object_get(answer, lists[i])));
    return sandbox;
}

static void add_count(json_t *sum, const json_t *more, const char *key)
{
    long long count = number_at(more, key);
    count = number_at(sum, key) + (count < 0 || count > COUNT_MAX ? 0 : count);
    json_object_set_new(sum, key, json_integer(count > COUNT_MAX ? COUNT_MAX : count));
}

static void copy_text(json_t *to, const json_t *from, const char *key)
{
    if (is_plain_text(json_object_get(from, key)))
        json_object_set_new(to, key, view_text(slice_head(slice_at(from, key), ROW_TEXT_MAX)));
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
        copy_text(row, other, "id");
        copy_text(row, other, "cause");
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

void answer_add_tally(json_t *sum, const json_t *answer)
{
    static const char *const sides[] = { "allowed", "refused", "queued", "mocked" };
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        add_side(member_of(sum, sides[i], json_object), json_object_get(answer, sides[i]));
    json_t *usage = member_of(sum, "usage", json_object), *budgets = json_object_get(answer, "budgets");
    for (enum usage_grouping grouping = 0; grouping < USAGE_GROUPINGS; grouping++) {
        const char *name = usage_grouping_names[grouping];
        add_sums(member_of(usage, name, json_array), json_object_get(json_object_get(answer, "usage"), name));
    }
    if (json_is_array(budgets) && json_array_size(budgets) <= ITEMS_MAX)
        json_object_set(sum, "budgets", budgets);
    copy_text(sum, answer, "warning");
}
