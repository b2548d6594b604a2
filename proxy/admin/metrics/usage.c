/* Tokens and cost. Each grouping has families of its own, so that a sum over one family counts a call once.
 */
#include "metrics.h"

#include <inttypes.h>
#include <stdio.h>

struct series {
    struct family family;
    const char *label;
};

/* Leaves the braces open. */
static void begin_sample(const struct series *series, const char *name)
{
    struct buffer *out = series->family.out;
    buffer_printf(out, "%s{%s=\"", series->family.name, series->label);
    for (; *name; name++) {
        if (*name < ' ' || *name > '~' || *name == '"' || *name == '\\')
            buffer_add_byte(out, '?');
        else
            buffer_add_byte(out, *name);
    }
    buffer_add_byte(out, '"');
}

static void write_tokens(void *context, const char *name, const struct usage_sum *sum)
{
    const struct series *series = context;
    const struct token_usage *tokens = &sum->tokens;
    const struct {
        const char *name;
        uint64_t count;
    } kinds[] = { { "input", tokens->input - size_min(tokens->input, tokens->cached + tokens->written) },
                  { "cached", tokens->cached },
                  { "cache_write", tokens->written },
                  { "output", tokens->output } };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        begin_sample(series, name);
        buffer_printf(series->family.out, ",kind=\"%s\"} %" PRIu64 "\n", kinds[i].name, kinds[i].count);
    }
}

static void write_cost(void *context, const char *name, const struct usage_sum *sum)
{
    const struct series *series = context;
    begin_sample(series, name);
    buffer_add_text(series->family.out, "} ");
    amount_write(UNIT_MONEY, sum->cost, series->family.out);
    buffer_add_byte(series->family.out, '\n');
}

void metrics_write_usage(const struct control *control, struct buffer *out)
{
    static const struct {
        const char *ending, *help;
        usage_visitor *write;
    } measures[] = { { "tokens_total", "Tokens of model calls. The kinds do not overlap.", write_tokens },
                     { "cost_dollars_total", "The cost of the model calls that have a price.", write_cost } };
    for (enum usage_grouping grouping = 0; grouping < USAGE_GROUPINGS; grouping++) {
        for (size_t i = 0; i < COUNT_OF(measures); i++) {
            char name[NAME_SIZE];
            snprintf(name, sizeof name, "keygate_%s_%s", usage_grouping_names[grouping], measures[i].ending);
            struct series series = { metrics_family(out, name, "counter", measures[i].help),
                                     usage_grouping_names[grouping] };
            usage_totals_each(control->state.usage_totals, grouping, measures[i].write, &series);
        }
    }
}
