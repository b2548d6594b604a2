#include "cli/print.h"
#include "report_usage.h"
#include "scan.h"

#include <stdlib.h>

static const char *const columns[] = { "completed", "failed", "denied",   "mocked", "asked",
                                       "approved",  "edited", "rejected", "granted" };

struct report {
    json_t *rows;      /* by sandbox and rule */
    json_t *forwarded; /* the row of each request, by id, until its response */
    json_t *queued;    /* the same, since only that line tells a new item from a retry */
    struct logged_usage usage;
};

static json_t *row_for(struct report *report, const json_t *line)
{
    struct buffer key = { 0 };
    buffer_printf(&key, "%s %s", text_at(line, "sandbox"), text_at(line, "rule"));
    if (!json_object_get(report->rows, buffer_string(&key))) {
        json_t *fresh =
            json_pack("{ss sO?}", "sandbox", text_at(line, "sandbox"), "rule", json_object_get(line, "rule"));
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            json_object_set_new(fresh, columns[i], json_integer(0));
        json_object_set_new(report->rows, buffer_string(&key), fresh);
    }
    json_t *row = json_object_get(report->rows, buffer_string(&key));
    buffer_free(&key);
    return row;
}

static void add(json_t *row, const char *column, long long amount)
{
    json_integer_set(json_object_get(row, column), number_at(row, column) + amount);
}

static void count(json_t *row, const char *column)
{
    add(row, column, 1);
}

static void take_request(struct report *report, const json_t *line)
{
    json_t *row = row_for(report, line);
    if (text_is(line, "decision", "deny"))
        count(row, "denied");
    else if (text_is(line, "decision", "mock"))
        count(row, "mocked");
    else if (text_is(line, "decision", "ask"))
        count(row, "asked");
    else if (text_is(line, "decision", "queue"))
        json_object_set(report->queued, text_at(line, "id"), row);
    else
        json_object_set(report->forwarded, text_at(line, "id"), row);
    if (text_is(line, "approval", "granted"))
        count(row, "granted");
}

static void take_line(void *context, json_t *line, struct slice text)
{
    (void)text;
    struct report *report = context;
    logged_usage_take(&report->usage, line);
    if (text_is(line, "event", "response")) {
        bool went_well =
            text_is(line, "end", "complete") && !text_at(line, "code")[0] && number_at(line, "status") < 400;
        count(json_object_get(report->forwarded, text_at(line, "id")), went_well ? "completed" : "failed");
        if (text_is(line, "item", text_at(line, "id")))
            count(json_object_get(report->queued, text_at(line, "id")), "asked");
        json_object_del(report->forwarded, text_at(line, "id"));
        json_object_del(report->queued, text_at(line, "id"));
    } else if (text_is(line, "event", "request") && text_at(line, "sandbox")[0] &&
               !text_is(line, "host", INTERNAL_HOST)) {
        take_request(report, line);
    } else if (text_at(line, "sandbox")[0] && log_counted_refusals(line) > 0) {
        add(row_for(report, line), "denied", log_counted_refusals(line));
    } else if (text_is(line, "action", "pending.approve")) {
        count(row_for(report, line), "approved");
    } else if (text_is(line, "action", "pending.edit")) {
        count(row_for(report, line), "edited");
    } else if (text_is(line, "action", "pending.reject")) {
        count(row_for(report, line), "rejected");
    }
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static json_t *in_order(json_t *rows)
{
    struct arena arena = { 0 };
    struct strings keys = { 0 };
    json_t *sorted = json_array();
    for (void *each = json_object_iter(rows); each; each = json_object_iter_next(rows, each))
        ARENA_PUSH(&arena, &keys, json_object_iter_key(each));
    if (keys.count > 0)
        qsort(keys.items, keys.count, sizeof *keys.items, compare_keys);
    for (size_t i = 0; i < keys.count; i++)
        json_array_append(sorted, json_object_get(rows, keys.items[i]));
    arena_free(&arena);
    return sorted;
}

static void print_rows(const json_t *rows)
{
    json_t *table = json_pack("[[s s s s s s s s s s s]]", "SANDBOX", "RULE", "COMPLETED", "FAILED", "DENIED",
                              "MOCKED", "ASKED", "APPROVED", "EDITED", "REJECTED", "GRANTED");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_t *cells =
            json_pack("[s s]", text_at(row, "sandbox"), text_at(row, "rule")[0] ? text_at(row, "rule") : "-");
        for (size_t j = 0; j < COUNT_OF(columns); j++)
            json_array_append_new(cells, json_sprintf("%lld", number_at(row, columns[j])));
        json_array_append_new(table, cells);
    }
    print_table(table);
}

static void print_requests(const struct report *report, const json_t *rows, const json_t *sums)
{
    if (json_array_size(rows) == 0) {
        say("The log has no such requests.");
        return;
    }
    print_rows(rows);
    if (json_array_size(sums) > 0) {
        say("%s", "");
        logged_usage_print(&report->usage, sums);
    }
}

static enum status run(const struct invocation *invocation)
{
    const char *by = option_value(invocation, "by");
    enum usage_grouping grouping = BY_SANDBOX;
    if (by && !usage_grouping_parse(by, &grouping))
        return usage_error(invocation, "--by takes sandbox, owner, key or model");
    struct report report = { json_object(), json_object(), json_object(), { .grouping = grouping } };
    enum status status = log_scan(invocation, take_line, &report);
    json_t *rows = in_order(report.rows), *sums = logged_usage_view(&report.usage);
    if (status == STATUS_DONE && invocation->json)
        print_json(by ? sums : rows);
    else if (status == STATUS_DONE && !by)
        print_requests(&report, rows, sums);
    else if (status == STATUS_DONE && json_array_size(sums) > 0)
        logged_usage_print(&report.usage, sums);
    else if (status == STATUS_DONE)
        say("The log has no such calls to a model.");
    logged_usage_free(&report.usage);
    json_decref(sums);
    json_decref(rows);
    json_decref(report.rows);
    json_decref(report.forwarded);
    json_decref(report.queued);
    return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "Count what became of the requests of each sandbox and rule, and what they cost",
    .details =
        "From the audit log. Failed includes a status of 400 or more. Asked includes queued. Approved is as it was;\n"
        "granted passed again under a standing grant. A rule that is always approved as it is may not need to ask.",
    .example = "keygate report --since 7d",
    .options =
        (const struct option[]){
            { "by", "WHAT", "Show only tokens and cost, by sandbox, owner, key or model", false },
            LOG_SCAN_OPTIONS,
            { 0 } },
    .run = run,
};
