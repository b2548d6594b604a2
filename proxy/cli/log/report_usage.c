#include "report_usage.h"
#include "cli/amounts.h"

#include <stdlib.h>

struct named_sum {
    struct table_entry entry;
    const char *name;
    struct usage_sum sum;
};

bool usage_grouping_parse(const char *word, enum usage_grouping *grouping)
{
    for (*grouping = 0; *grouping < USAGE_GROUPINGS; ++*grouping) {
        if (strcmp(word, usage_grouping_names[*grouping]) == 0 ||
            (*grouping == BY_CREDENTIAL && strcmp(word, "key") == 0))
            return true;
    }
    return false;
}

static uint64_t count_at(const json_t *line, const char *key)
{
    return amount_of_view(UNIT_TOKENS, json_object_get(line, key));
}

static struct usage_sum sum_of(const json_t *line)
{
    const json_t *cost = json_object_get(line, "cost");
    uint64_t calls = json_object_get(line, "calls") ? count_at(line, "calls") : 1;
    return (struct usage_sum){ .calls = calls,
                               .unpriced = cost ? 0 : calls,
                               .estimated = flag_at(line, "estimated"),
                               .tokens = { count_at(line, "input_tokens"), count_at(line, "output_tokens"),
                                           count_at(line, "cached_tokens"),
                                           count_at(line, "cache_write_tokens") },
                               .cost = amount_of_view(UNIT_MONEY, cost) };
}

static void add(struct logged_usage *usage, const char *name, struct usage_sum sum)
{
    struct table_entry *entry = table_find(&usage->by_name, slice_of(name));
    struct named_sum *named =
        entry ? CONTAINER_OF(entry, struct named_sum, entry) : arena_alloc(&usage->arena, sizeof *named);
    if (!named)
        return;
    if (!entry) {
        *named = (struct named_sum){ .name = arena_string(&usage->arena, slice_of(name)) };
        table_add(&usage->by_name, &named->entry, slice_of(named->name));
        ARENA_PUSH(&usage->arena, &usage->sums, named);
    }
    usage_sum_add(&named->sum, &sum);
}

static json_t *name_in_request(const json_t *line, enum usage_grouping grouping)
{
    return grouping == BY_CREDENTIAL ? json_array_get(json_object_get(line, "credentials"), 0)
                                     : json_object_get(line, usage_grouping_names[grouping]);
}

void logged_usage_take(struct logged_usage *usage, const json_t *line)
{
    const char *id = text_at(line, "id");
    if (!usage->names)
        usage->names = json_object();
    if (text_is(line, "event", "request") && !text_is(line, "decision", "deny"))
        json_object_set(usage->names, id, name_in_request(line, usage->grouping));
    if (!text_is(line, "event", "response"))
        return;
    if (json_object_get(line, "input_tokens"))
        add(usage, usage->grouping == BY_MODEL ? text_at(line, "model") : text_at(usage->names, id),
            sum_of(line));
    json_object_del(usage->names, id);
}

static int dearest_first(const void *one, const void *other)
{
    const struct named_sum *a = *(struct named_sum *const *)one, *b = *(struct named_sum *const *)other;
    uint64_t a_tokens = a->sum.tokens.input + a->sum.tokens.output,
             b_tokens = b->sum.tokens.input + b->sum.tokens.output;
    if (a->sum.cost != b->sum.cost)
        return a->sum.cost > b->sum.cost ? -1 : 1;
    if (a_tokens != b_tokens)
        return a_tokens > b_tokens ? -1 : 1;
    return strcmp(a->name, b->name);
}

json_t *logged_usage_view(struct logged_usage *usage)
{
    json_t *sums = json_array();
    if (usage->sums.count > 0)
        qsort(usage->sums.items, usage->sums.count, sizeof(struct named_sum *), dearest_first);
    for (size_t i = 0; i < usage->sums.count; i++)
        json_array_append_new(sums, usage_sum_view(usage->sums.items[i]->name, &usage->sums.items[i]->sum));
    return sums;
}

void logged_usage_print(const struct logged_usage *usage, const json_t *sums)
{
    static const char *const titles[USAGE_GROUPINGS] = { "SANDBOX", "OWNER", "KEY", "MODEL" };
    static const char *const columns[] = { "calls", "estimated", "input_tokens", "cached_tokens",
                                           "output_tokens" };
    json_t *table = json_pack("[[sssssss]]", titles[usage->grouping], "CALLS", "ESTIMATED", "TOKENS IN",
                              "CACHED", "TOKENS OUT", "COST");
    for (size_t i = 0; i < json_array_size(sums); i++) {
        const json_t *sum = json_array_get(sums, i);
        json_t *cells = json_pack("[s]", text_at(sum, "name")[0] ? text_at(sum, "name") : "-");
        for (size_t j = 0; j < COUNT_OF(columns); j++)
            json_array_append_new(cells, json_sprintf("%lld", number_at(sum, columns[j])));
        json_array_append_new(cells, json_string(cost_phrase(sum).text));
        json_array_append_new(table, cells);
    }
    print_table(table);
}

void logged_usage_free(struct logged_usage *usage)
{
    json_decref(usage->names);
    table_free(&usage->by_name);
    arena_free(&usage->arena);
}
