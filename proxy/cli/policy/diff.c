#include "cli/log/scan.h"
#include "cli/print.h"
#include "offline.h"

#include "keygate/admin/replay.h"
#include "keygate/admin/views.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

/* What is kept in memory is bounded, however long the log is. */
enum {
    FORWARDED_MAX = 4096,
    FINDING_SIZE = 2048, /* about what one takes, besides two copies of its text */
    ROOM_FOR_PATHS = 6 * 1024 * 1024,
    ROOM_FOR_HOSTS = 8 * 1024 * 1024,
};

struct findings {
    json_t *listed; /* by all that is shown of them, so that repeats are counted */
    size_t bytes;
    long long requests, unlisted;
};

struct comparison {
    struct state state;
    millis now;
    json_t *forwarded; /* requests, by id, that wait for their response's address */
    struct findings changed, unjudged;
    size_t requests, unchanged;
    long long only_counted; /* refusals that have no lines */
};

static json_t *finding_for(const json_t *line, json_t *outcome)
{
    struct buffer url = { 0 };
    logged_write_url(line, &url);
    json_t *finding =
        json_pack("{sO? sO? sO? so sO? sO? sO?}", "sandbox", json_object_get(line, "sandbox"), "profile",
                  json_object_get(line, "profile"), "method", json_object_get(line, "method"), "url",
                  view_text(buffer_slice(&url)), "operation", json_object_get(line, "operation"), "was",
                  json_object_get(line, "decision"), "was_code", json_object_get(line, "code"));
    json_object_update(finding, outcome);
    buffer_free(&url);
    return finding;
}

/* False if it would need a new row, and the rows take `room` already. */
static bool count_finding(struct findings *findings, const json_t *line, json_t *outcome, size_t room)
{
    struct buffer key = { 0 };
    json_t *finding = finding_for(line, outcome);
    view_dump(finding, JSON_COMPACT | JSON_ENSURE_ASCII, &key);
    json_t *count = json_object_get(json_object_get(findings->listed, buffer_string(&key)), "count");
    bool is_counted = count || findings->bytes < room;
    if (count) {
        json_integer_set(count, json_integer_value(count) + 1);
    } else if (is_counted) {
        json_object_update_new(finding, json_pack("{si ss}", "count", 1, "id", text_at(line, "id")));
        json_object_set(findings->listed, buffer_string(&key), finding);
        findings->bytes += FINDING_SIZE + 2 * key.len;
    }
    json_decref(finding);
    buffer_free(&key);
    return is_counted;
}

/* Once there are too many rows, those of one host share a row, so that a new kind of change still shows. */
static void add_finding(struct findings *findings, json_t *line, json_t *outcome)
{
    findings->requests++;
    if (!count_finding(findings, line, outcome, ROOM_FOR_PATHS)) {
        json_object_set_new(line, "sandbox", json_string("*"));
        json_object_del(line, "operation");
        if (json_object_get(line, "path"))
            json_object_set_new(line, "path", json_string("/**"));
        findings->unlisted += !count_finding(findings, line, outcome, ROOM_FOR_HOSTS);
    }
    json_decref(outcome);
}

static void compare(struct comparison *comparison, json_t *line)
{
    struct replayed replayed = replay(&comparison->state, line, comparison->now);
    const struct verdict *verdict = &replayed.verdict;
    comparison->requests++;
    if (replayed.missing)
        add_finding(&comparison->unjudged, line, json_pack("{ss}", "missing", replayed.missing));
    else if (strcmp(decision_name(verdict->decision), text_at(line, "decision")) != 0)
        add_finding(&comparison->changed, line,
                    json_pack("{ss ss? ss?}", "now", decision_name(verdict->decision), "code",
                              refusal_kind(verdict->refusal.code)->code, "rule",
                              verdict->rule ? verdict->rule->name : NULL));
    else
        comparison->unchanged++;
}

static void take_line(void *context, json_t *line, struct slice text)
{
    (void)text;
    struct comparison *comparison = context;
    const char *id = text_at(line, "id");
    json_t *request = json_object_get(comparison->forwarded, id);
    if (text_at(line, "profile")[0])
        comparison->only_counted += log_counted_refusals(line);
    if (request && text_is(line, "event", "response")) {
        if (json_object_get(line, "address"))
            json_object_set(request, "address", json_object_get(line, "address"));
        compare(comparison, request);
        json_object_del(comparison->forwarded, id);
    } else if (logged_is_policy_decision(line)) {
        if (text_is(line, "decision", "deny") || json_object_set(comparison->forwarded, id, line) != 0)
            compare(comparison, line);
    }
    if (json_object_size(comparison->forwarded) > FORWARDED_MAX) {
        void *oldest = json_object_iter(comparison->forwarded);
        compare(comparison, json_object_iter_value(oldest));
        json_object_del(comparison->forwarded, json_object_iter_key(oldest));
    }
}

/* New denials come first, since they are what breaks an agent. */
static json_t *values_of(json_t *findings)
{
    json_t *values = json_array();
    size_t denials = 0;
    for (void *each = json_object_iter(findings); each; each = json_object_iter_next(findings, each)) {
        json_t *finding = json_object_iter_value(each);
        json_array_insert(values, text_at(finding, "code")[0] ? denials++ : json_array_size(values), finding);
    }
    return values;
}

static void print_findings_as(const char *heading, const json_t *findings)
{
    if (json_array_size(findings) > 0)
        say("%s", heading);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *each = json_array_get(findings, i), *operation = json_object_get(each, "operation");
        const char *code = text_at(each, "code"), *rule = text_at(each, "rule");
        struct buffer line = { 0 };
        json_t *operations = joined(operation);
        if (text_at(each, "missing")[0])
            buffer_printf(&line, "needs its %-8s", text_at(each, "missing"));
        else
            buffer_printf(&line, "%-6s -> %-6s", text_at(each, "was"), text_at(each, "now"));
        buffer_printf(&line, " %s  %s %s", text_at(each, "sandbox"), text_at(each, "method"),
                      text_at(each, "url"));
        if (json_array_size(operation) > 0)
            buffer_printf(&line, " (%s)", json_string_value(operations));
        say("  %5lldx  %s%s%s%s%s", number_at(each, "count"), buffer_string(&line), code[0] ? "  " : "", code,
            rule[0] ? "  rule " : "", rule);
        json_decref(operations);
        buffer_free(&line);
    }
    if (json_array_size(findings) > 0)
        say("%s", "");
}

static void report(const struct invocation *invocation, struct comparison *comparison)
{
    json_t *summary =
        json_pack("{sI sI so so}", "requests", (json_int_t)comparison->requests, "unchanged",
                  (json_int_t)comparison->unchanged, "changed", values_of(comparison->changed.listed),
                  "unjudged", values_of(comparison->unjudged.listed));
    if (comparison->only_counted > 0) {
        json_object_set_new(summary, "only_counted", json_integer(comparison->only_counted));
        notice("refusals left out, since there were so many that the log only counted them: %lld",
               comparison->only_counted);
    }
    long long unlisted = comparison->changed.unlisted + comparison->unjudged.unlisted;
    if (unlisted > 0) {
        json_object_set_new(summary, "unlisted", json_integer(unlisted));
        notice("requests that are counted but not listed: %lld; narrow it with --since or --sandbox",
               unlisted);
    }
    if (invocation->json) {
        print_json(summary);
    } else {
        print_findings_as("Decided differently:", json_object_get(summary, "changed"));
        print_findings_as("Cannot be judged, since the log did not keep what a rule needs:",
                          json_object_get(summary, "unjudged"));
        say("Requests: %zu. Unchanged: %zu. Changed: %lld. Not judged: %lld.", comparison->requests,
            comparison->unchanged, comparison->changed.requests, comparison->unjudged.requests);
    }
    json_decref(summary);
}

static enum status run(const struct invocation *invocation)
{
    struct comparison comparison = { .now = clock_wall(),
                                     .forwarded = json_object(),
                                     .changed.listed = json_object(),
                                     .unjudged.listed = json_object() };
    enum status status = offline_load(&comparison.state, invocation->arguments[0])
                             ? log_scan(invocation, take_line, &comparison)
                             : STATUS_USAGE;
    for (void *each = json_object_iter(comparison.forwarded); each;
         each = json_object_iter_next(comparison.forwarded, each))
        compare(&comparison, json_object_iter_value(each));
    if (status == STATUS_DONE)
        report(invocation, &comparison);
    json_decref(comparison.forwarded);
    json_decref(comparison.changed.listed);
    json_decref(comparison.unjudged.listed);
    state_free(&comparison.state);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .arguments = "NEW.ini",
    .summary = "Show which logged requests a new policy would decide differently",
    .details =
        "The log keeps no bodies and few query values, so it also lists the requests that it cannot judge.\n"
        "It does not replay rates or counts of uses.",
    .example = "keygate diff proposed.ini --since 7d",
    .options = (const struct option[]){ LOG_SCAN_OPTIONS, { 0 } },
    .run = run,
};
