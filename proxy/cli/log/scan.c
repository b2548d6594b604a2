#include "scan.h"
#include "filter.h"
#include "lines.h"

#include "keygate/os/notice.h"

#include <poll.h>
#include <stdio.h>

enum { FOLLOW_POLL_MS = 100 };

struct scan {
    struct log_filter filter;
    json_t *open_ids; /* requests that passed, so that their responses do too */
    log_visitor *visit;
    void *context;
};

static bool passes(struct scan *scan, const json_t *line)
{
    bool matches = log_filter_matches(&scan->filter, line);
    if (!log_filter_has_time_of(&scan->filter, line))
        return false;
    if (text_is(line, "event", "response"))
        matches |= json_object_del(scan->open_ids, text_at(line, "id")) == 0;
    else if (matches && text_is(line, "event", "request") && !text_is(line, "decision", "deny"))
        json_object_set_new(scan->open_ids, text_at(line, "id"), json_true());
    return matches;
}

/* A line that does not look like keygate's is parsed, so that damage is reported under any filter. */
static bool is_worth_parsing(const struct scan *scan, struct slice text)
{
    if (log_filter_may_pass(&scan->filter, text) || !slice_starts_with(text, SLICE("{\"time\":\"")) ||
        !slice_ends_with(text, SLICE("\"}")))
        return true;
    return json_object_size(scan->open_ids) > 0 && json_object_get(scan->open_ids, logged_id(text).text);
}

static void offer(struct scan *scan, const struct log_line *line)
{
    if (!is_worth_parsing(scan, line->text))
        return;
    json_t *parsed = view_parse(line->text, JSON_ALLOW_NUL, NULL);
    if (json_is_object(parsed) && passes(scan, parsed))
        scan->visit(scan->context, parsed, line->text);
    else if (!json_is_object(parsed))
        log_line_warn_of_damage(line);
    json_decref(parsed);
}

static bool read_log(const struct invocation *invocation, struct scan *scan, struct error *error)
{
    struct log_lines *lines = log_lines_open(invocation, &scan->filter, error);
    if (lines && log_lines_shortfall(lines)[0])
        notice("warning: %s", log_lines_shortfall(lines));
    enum log_read read = lines ? LOG_LINE : LOG_FAILED;
    while (read != LOG_FAILED && !ferror(stdout)) {
        struct log_line line;
        read = log_lines_next(lines, &line, error);
        if (read == LOG_LINE)
            offer(scan, &line);
        else if (option_value(invocation, "follow") && fflush(stdout) == 0)
            poll(NULL, 0, FOLLOW_POLL_MS);
        else
            break;
    }
    log_lines_close(lines);
    return read != LOG_FAILED;
}

enum status log_scan(const struct invocation *invocation, log_visitor *visit, void *context)
{
    struct scan scan = { .visit = visit, .context = context };
    struct host host;
    struct error error;
    if (!log_filter_parse(invocation, &scan.filter, &host, &error))
        return usage_error(invocation, "%s", error.text);
    scan.open_ids = json_object();
    bool ok = read_log(invocation, &scan, &error);
    json_decref(scan.open_ids);
    return ok ? STATUS_DONE : failure(&error);
}

long long log_counted_refusals(const json_t *line)
{
    return text_is(line, "event", "summary") && text_is(line, "of", "request") ? number_at(line, "count") : 0;
}
