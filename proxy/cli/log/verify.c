#include "cli/print.h"
#include "copies.h"
#include "filter.h"
#include "verify_copies.h"

#include "keygate/admin/views.h"
#include "keygate/audit/verify.h"
#include "keygate/os/notice.h"

/* This node's log, or `copy` of it. The lines must be in order, and none repeated. */
static bool verify_own_log(const struct log_source *source, const char *copy, json_t **report,
                           struct error *error)
{
    static const char *const results[] = {
        [LOG_INTACT] = "intact", [LOG_EDITED] = "edited",  [LOG_REMOVED] = "removed",
        [LOG_MOVED] = "moved",   [LOG_TAIL_LOST] = "lost",
    };
    struct verification found;
    if (copy && !file_exists(copy))
        return FAIL_ERRNO(error, "cannot read %s", copy);
    if (!copy && !log_source_has_file(source, error))
        return false;
    if (!log_verify(copy ? copy : source->path.text, &source->key, &source->checkpoint, &found, error))
        return false;
    *report = json_pack("{sb ss sI sI}", "ok", found.result == LOG_INTACT, "result", results[found.result],
                        "first_seq", (json_int_t)found.first_seq, "last_seq", (json_int_t)found.last_seq);
    if (found.result != LOG_INTACT)
        json_object_update_new(*report, json_pack("{so sI so}", "file", view_text(slice_of(found.file.text)),
                                                  "line", (json_int_t)found.line, "detail",
                                                  view_text(slice_of(found.account.text))));
    if (copy && found.result != LOG_INTACT)
        notice("if the file has other nodes' lines, or came through a shipper or an editor, add --shipped");
    else if (source->heads.count > 1)
        notice("warning: this is only this node's log; use --shipped --file to check the whole fleet's");
    return true;
}

/* An edited line counts against every node, since the name in it proves nothing. */
static bool concerns(const json_t *row, const char *node)
{
    return !text_at(row, "node")[0] || text_is(row, "node", node) || text_is(row, "result", "edited");
}

/* Keeps the rows that were asked for, and puts the first fault, or else the first row, at the top. */
static bool sum_up(json_t *report, const char *only, struct error *error)
{
    json_t *rows = json_object_get(report, "nodes"), *top = NULL;
    for (size_t i = json_array_size(rows); i-- > 0;) {
        json_t *row = json_array_get(rows, i);
        if (only && !concerns(row, only))
            json_array_remove(rows, i);
        else if (!top || text_is(top, "result", "intact") || !text_is(row, "result", "intact"))
            top = row;
    }
    if (!top && only)
        return FAIL(error, "neither the files nor the store know a node %s", only);
    json_object_update_new(report, json_pack("{sb ss si si}", "ok", !top || text_is(top, "result", "intact"),
                                             "result", "intact", "first_seq", 0, "last_seq", 0));
    json_object_update(report, top);
    return true;
}

static void print_finding(const char *lead, const json_t *found)
{
    long long first = number_at(found, "first_seq"), lines = number_at(found, "lines");
    if (!json_object_get(found, "lines") && first > 0)
        lines = number_at(found, "last_seq") - first + 1;
    if (json_object_get(found, "file"))
        say("%s%s:%lld: %s", lead, text_at(found, "file"), number_at(found, "line"),
            text_at(found, "detail"));
    else if (json_object_get(found, "detail"))
        say("%s%s", lead, text_at(found, "detail"));
    else
        say("%sThe log is intact. Lines checked: %lld.", lead, lines);
    if (first > 1 && text_is(found, "result", "intact"))
        say("%sIt starts at seq %lld; the lines before that are gone.", lead, first);
}

static void print_report(const json_t *report)
{
    const json_t *rows = json_object_get(report, "nodes");
    if (json_array_size(rows) == 0)
        print_finding("", report);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        struct buffer lead = { 0 };
        if (text_at(row, "node")[0] && (json_array_size(rows) > 1 || number_at(row, "lines") == 0))
            buffer_printf(&lead, "Node %s: ", text_at(row, "node"));
        print_finding(buffer_string(&lead), row);
        buffer_free(&lead);
    }
    if (number_at(report, "repeats") > 0)
        say("Repeats of a line, which were passed over: %lld.", number_at(report, "repeats"));
}

static enum status run(const struct invocation *invocation)
{
    struct log_filter filter;
    struct host host;
    struct error error;
    const char *only = option_value(invocation, "node");
    const char *copy = option_value(invocation, "file");
    bool is_shipped = option_value(invocation, "shipped") != NULL;
    if (!log_filter_parse(invocation, &filter, &host, &error))
        return usage_error(invocation, "%s", error.text);
    if (is_shipped && !copy)
        return usage_error(invocation, "--shipped needs --file");
    if (!is_shipped && (only || option_value(invocation, "since") || copies_are_many(invocation)))
        return usage_error(invocation, "--node, --since, a folder and a second --file need --shipped");

    struct log_source source;
    json_t *report = NULL;
    bool ok = log_source_find(&invocation->home, &source, &error);
    if (ok && is_shipped)
        ok =
            verify_copies(invocation, &source, filter.since, &report, &error) && sum_up(report, only, &error);
    else if (ok)
        ok = verify_own_log(&source, copy, &report, &error);
    log_source_free(&source);
    if (ok && invocation->json)
        print_json(report);
    else if (ok)
        print_report(report);
    bool is_intact = flag_at(report, "ok");
    json_decref(report);
    if (!ok)
        return failure(&error);
    return is_intact ? STATUS_DONE : STATUS_FAILED;
}

const struct command log_verify_command = {
    .name = "log verify",
    .summary = "Check that the audit log is unaltered",
    .details =
        "It names the first line that was edited, removed or moved, or a lost tail, and then exits 1.\n"
        "With --shipped it checks each node's chain, and lines may come in any order and more than once.",
    .example = "keygate log verify",
    .options =
        (const struct option[]){
            LOG_FILE_OPTION,
            { "shipped", NULL, "The files came through a log shipper, or are of several nodes", false },
            { "node", "NAME", "With --shipped, report only on this node", false },
            { "since", "WHEN", "With --shipped, older lines and nodes may be missing", false },
            { 0 },
        },
    .run = run,
};
