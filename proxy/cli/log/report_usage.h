/* Adding up the tokens and cost in the log's `response` lines. */
#pragma once

#include "keygate/base/arena.h"
#include "keygate/base/table.h"
#include "keygate/control/usage_totals.h"

/* Set `grouping`, and zero the rest. */
struct logged_usage {
    enum usage_grouping grouping;
    json_t *names; /* what each request is filed under, by id, until its response */
    struct table by_name;
    struct {
        struct named_sum **items;
        size_t count;
    } sums;
    struct arena arena;
};

/* Reads a word such as "model". */
MUST_USE bool usage_grouping_parse(const char *word, enum usage_grouping *grouping);
void logged_usage_take(struct logged_usage *usage, const json_t *line);
/* An array of sums, the dearest first. */
json_t *logged_usage_view(struct logged_usage *usage);
/* Prints that array as a table. */
void logged_usage_print(const struct logged_usage *usage, const json_t *sums);
void logged_usage_free(struct logged_usage *usage);
