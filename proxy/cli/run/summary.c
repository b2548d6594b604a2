#include "summary.h"
#include "cli/amounts.h"
#include "cli/print.h"

#include "keygate/base/encoding.h"
#include "keygate/os/notice.h"

#include <stdio.h>

static void print_side(const char *label, const json_t *side)
{
    const json_t *rows = json_object_get(side, "first");
    long long left = number_at(side, "total");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *code = text_at(row, "code");
        complain("  %s %5lld  %s%s%s", label, number_at(row, "count"), text_at(row, "what"),
                 code[0] ? "  " : "", code);
        left -= number_at(row, "count");
    }
    if (left > 0)
        complain("  %s %5lld  others", label, left);
}

static void print_sums(const char *label, const json_t *sums)
{
    for (size_t i = 0; i < json_array_size(sums); i++) {
        const json_t *sum = json_array_get(sums, i);
        complain("  %s %5lld  %s: %s%lld tokens in, %lld out, %s", label, number_at(sum, "calls"),
                 text_at(sum, "name")[0] ? text_at(sum, "name") : "(none)",
                 number_at(sum, "estimated") > 0 ? "about " : "", number_at(sum, "input_tokens"),
                 number_at(sum, "output_tokens"), cost_phrase(sum).text);
    }
}

/* A line that would repeat another's numbers is left out. */
static void print_usage(const json_t *usage)
{
    const json_t *models = json_object_get(usage, "model"), *keys = json_object_get(usage, "credential");
    print_sums("model  ", models);
    if (json_array_size(keys) > 1)
        print_sums("key    ", keys);
    if (json_array_size(models) > 1 || json_array_size(keys) > 1)
        print_sums("in all ", json_object_get(usage, "sandbox"));
}

static void print_spent_budget(const json_t *budget, const char *name, const char *options)
{
    const char *credential = text_at(budget, "credential");
    bool renews = text_at(budget, "renews")[0];
    complain("  The budget of %s%s%s is spent: %s used.%s%s%s", text_at(budget, "budget"),
             credential[0] ? " for credential " : "", credential, budget_phrase(budget, "spent").text,
             renews ? " It renews " : "", renews ? when_at(budget, "renews").text : "", renews ? "." : "");
    if (credential[0])
        complain("  Fix:  raise that budget in the policy, and run keygate reload%s", options);
    else if (renews && !name_is_made_up(slice_of(name)))
        complain("  Fix:  keygate sandbox budget%s %s AMOUNT, and run it again", options, name);
    else
        complain(
            "  Fix:  run it again, which starts a new count; for more, raise --budget or the profile's budget");
}

static void print_spent_budgets(const json_t *budgets, const char *name, const char *options)
{
    for (size_t i = 0; i < json_array_size(budgets); i++) {
        if (json_number_value(json_object_get(json_array_get(budgets, i), "left")) <= 0)
            print_spent_budget(json_array_get(budgets, i), name, options);
    }
}

static void add_option(const struct invocation *invocation, const char *name, struct buffer *out)
{
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].name, name) != 0)
            continue;
        buffer_printf(out, " --%s ", name);
        shell_quote(slice_of(invocation->options[i].value), out);
    }
}

/* The first row is the one that most likely mattered. */
static void print_advice(const json_t *refused, const char *options, bool is_remote)
{
    const json_t *row = json_array_get(json_object_get(refused, "first"), 0);
    if (!row)
        return;
    if (text_at(row, "cause")[0])
        complain("  %s", text_at(row, "cause"));
    if (is_remote) {
        complain("  Why:  whoever keeps the server can run there: keygate explain %s", text_at(row, "id"));
        return;
    }
    complain("  Why:  keygate explain%s %s", options, text_at(row, "id"));
    if (json_is_true(json_object_get(row, "needs_edit")))
        complain("  Fix:  change that rule in the policy, and run keygate reload%s", options);
    else if (text_is(row, "code", "no_rule"))
        complain("  Fix:  keygate allow%s %s", options, text_at(row, "id"));
}

static json_t *view_lines(struct slice text)
{
    json_t *lines = json_array();
    while (text.len > 0)
        json_array_append_new(lines, view_text(slice_next(&text, '\n')));
    return lines;
}

void run_summary_print(const struct invocation *invocation, const struct run_link *link, json_t *tally,
                       struct slice notes, int status)
{
    const char *name = text_at(link->sandbox, "name");
    const json_t *allowed = json_object_get(tally, "allowed"), *refused = json_object_get(tally, "refused");
    const json_t *queued = json_object_get(tally, "queued"), *mocked = json_object_get(tally, "mocked");
    const json_t *usage = json_object_get(tally, "usage"), *budgets = json_object_get(tally, "budgets");
    if (text_at(tally, "error")[0] || text_at(tally, "warning")[0])
        notice("warning: %s", text_at(tally, text_at(tally, "error")[0] ? "error" : "warning"));
    if (invocation->json) {
        json_t *summary = json_pack("{ss si sO? sO? sO? sO? sO? sO? sb so}", "sandbox", name, "status",
                                    status, "allowed", allowed, "refused", refused, "queued", queued,
                                    "mocked", mocked, "usage", usage, "budgets", budgets, "is_partial",
                                    link->has_rejoined || !allowed || flag_at(tally, "lacks_nodes"), "notes",
                                    view_lines(notes));
        json_dumpf(summary, stderr, JSON_ENSURE_ASCII);
        fputc('\n', stderr);
        json_decref(summary);
        return;
    }
    if (allowed)
        notice("sandbox %s has ended. Requests%s: %lld allowed, %lld blocked.", name,
               link->has_rejoined ? " since the server last started" : "", number_at(allowed, "total"),
               number_at(refused, "total"));
    else if (link->remote)
        notice("the server did not answer, so there is no summary. Sandbox %s ends when its lease runs out.",
               name);
    else
        notice("sandbox %s has ended. The server is not running, so there is no summary.", name);
    if (flag_at(tally, "lacks_nodes"))
        complain("  These counts lack the requests of a node that has restarted, or did not answer.");
    print_side("blocked", refused);
    print_side("allowed", allowed);
    print_side("queued ", queued);
    print_side("mocked ", mocked);
    print_usage(usage);
    struct buffer options = { 0 };
    add_option(invocation, "home", &options);
    add_option(invocation, "config", &options);
    add_option(invocation, "server", &options);
    add_option(invocation, "server-ca", &options);
    print_advice(refused, buffer_string(&options), link->remote != NULL);
    print_spent_budgets(budgets, name, buffer_string(&options));
    if (!link->remote && (!allowed || link->has_rejoined || number_at(refused, "total") > 0))
        complain("  Log:  keygate log%s --sandbox %s", buffer_string(&options), name);
    if (number_at(queued, "total") > 0)
        complain("  Next: keygate pending%s", buffer_string(&options));
    if (number_at(mocked, "total") > 0)
        complain("  All that was mocked: keygate har%s %s", buffer_string(&options), name);
    buffer_free(&options);
    while (notes.len > 0) {
        struct slice line = slice_next(&notes, '\n');
        complain("  %.*s", SLICE_ARG(line));
    }
}
