#include "keygate/control/usage_totals.h"

#include "keygate/base/view.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

const char *const usage_grouping_names[USAGE_GROUPINGS] = { "sandbox", "owner", "credential", "model" };

struct row {
    char name[MODEL_SIZE];
    struct usage_sum sum;
    millis last_use;
};

struct usage_totals {
    pthread_mutex_t mutex;
    size_t most;
    millis patience;
    size_t counts[USAGE_GROUPINGS];
    struct usage_sum others[USAGE_GROUPINGS];
    struct row rows[]; /* `most` for each grouping */
};

static void add_amount(uint64_t *amount, uint64_t more)
{
    *amount = size_min(*amount + size_min(more, AMOUNT_MAX), AMOUNT_MAX);
}

void usage_sum_add(struct usage_sum *sum, const struct usage_sum *more)
{
    add_amount(&sum->calls, more->calls);
    add_amount(&sum->unpriced, more->unpriced);
    add_amount(&sum->estimated, more->estimated);
    add_amount(&sum->tokens.input, more->tokens.input);
    add_amount(&sum->tokens.output, more->tokens.output);
    add_amount(&sum->tokens.cached, more->tokens.cached);
    add_amount(&sum->tokens.written, more->tokens.written);
    add_amount(&sum->cost, more->cost);
}

json_t *usage_sum_view(const char *name, const struct usage_sum *sum)
{
    return json_pack(
        "{so sI sI sI sI sI so sI sI}", "name", name[0] ? view_text(slice_of(name)) : json_null(), "calls",
        (json_int_t)sum->calls, "input_tokens", (json_int_t)sum->tokens.input, "output_tokens",
        (json_int_t)sum->tokens.output, "cached_tokens", (json_int_t)sum->tokens.cached, "cache_write_tokens",
        (json_int_t)sum->tokens.written, "cost", amount_view(UNIT_MONEY, sum->cost), "unpriced",
        (json_int_t)sum->unpriced, "estimated", (json_int_t)sum->estimated);
}

struct usage_totals *usage_totals_new(size_t most, millis patience)
{
    struct usage_totals *totals = calloc(1, sizeof *totals + USAGE_GROUPINGS * most * sizeof(struct row));
    if (!totals)
        return NULL;
    pthread_mutex_init(&totals->mutex, NULL);
    totals->most = most;
    totals->patience = patience;
    return totals;
}

void usage_totals_free(struct usage_totals *totals)
{
    if (totals)
        pthread_mutex_destroy(&totals->mutex);
    free(totals);
}

static struct usage_sum *sum_for(struct usage_totals *totals, enum usage_grouping grouping, const char *name,
                                 millis now)
{
    struct row *rows = &totals->rows[grouping * totals->most], *place = rows;
    size_t *count = &totals->counts[grouping];
    for (struct row *row = rows; row < rows + *count; row++) {
        if (strcmp(row->name, name) == 0) {
            row->last_use = now;
            return &row->sum;
        }
        if (row->last_use < place->last_use)
            place = row;
    }
    if (*count < totals->most)
        place = &rows[(*count)++];
    else if (now - place->last_use < totals->patience)
        return &totals->others[grouping];
    *place = (struct row){ .last_use = now };
    snprintf(place->name, sizeof place->name, "%s", name);
    return &place->sum;
}

void usage_totals_add(struct usage_totals *totals, const char *const names[USAGE_GROUPINGS],
                      const struct usage_sum *sum, millis now)
{
    pthread_mutex_lock(&totals->mutex);
    for (enum usage_grouping grouping = 0; grouping < USAGE_GROUPINGS; grouping++)
        usage_sum_add(sum_for(totals, grouping, names[grouping], now), sum);
    pthread_mutex_unlock(&totals->mutex);
}

void usage_totals_each(struct usage_totals *totals, enum usage_grouping grouping, usage_visitor *visit,
                       void *context)
{
    const struct row *rows = &totals->rows[grouping * totals->most];
    pthread_mutex_lock(&totals->mutex);
    for (size_t i = 0; i < totals->counts[grouping]; i++)
        visit(context, rows[i].name, &rows[i].sum);
    if (totals->others[grouping].calls > 0)
        visit(context, OTHER_NAMES, &totals->others[grouping]);
    pthread_mutex_unlock(&totals->mutex);
}

static void append_view(void *list, const char *name, const struct usage_sum *sum)
{
    json_array_append_new(list, usage_sum_view(name, sum));
}

json_t *usage_totals_view(struct usage_totals *totals)
{
    json_t *view = json_object();
    for (enum usage_grouping grouping = 0; grouping < USAGE_GROUPINGS; grouping++) {
        json_t *list = json_array();
        usage_totals_each(totals, grouping, append_view, list);
        json_object_set_new(view, usage_grouping_names[grouping], list);
    }
    return view;
}
