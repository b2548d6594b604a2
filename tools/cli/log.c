#include "log_filter.h"
#include "log_source.h"
#include "print.h"

#include "keygate/audit/reader.h"
#include "keygate/os/notice.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

enum { FOLLOW_POLL_MS = 100 };

static void add_member(struct buffer *out, const char *lead, const json_t *line, const char *key)
{
    const json_t *value = json_object_get(line, key);
    json_t *list = json_is_array(value) ? joined(value) : NULL;
    if (json_is_integer(value))
        buffer_printf(out, "%s%lld", lead, json_integer_value(value));
    else if (list || json_is_string(value))
        buffer_printf(out, "%s%s", lead, json_string_value(list ? list : value));
    json_decref(list);
}

static void describe_request(const json_t *line, struct buffer *out)
{
    const char *scheme = text_at(line, "scheme"), *host = text_at(line, "host");
    buffer_printf(out, "%-6s %s", text_at(line, "decision"),
                  text_at(line, "sandbox")[0] ? text_at(line, "sandbox") : "-");
    add_member(out, " ", line, "method");
    if (host[0])
        buffer_printf(out, strchr(host, ':') ? " %s%s[%s]" : " %s%s%s", scheme, scheme[0] ? "://" : "", host);
    if (!scheme[0] || number_at(line, "port") != scheme_port(strcmp(scheme, "https") == 0))
        add_member(out, ":", line, "port");
    add_member(out, host[0] ? "" : " ", line, "path");
    add_member(out, "  rule ", line, "rule");
    add_member(out, text_at(line, "code")[0] ? "  asked for " : "  key ", line, "credentials");
}

static void describe_response(const json_t *line, struct buffer *out)
{
    buffer_add_text(out, "  ->");
    add_member(out, "  ", line, "status");
    buffer_printf(out, " %s, %lld bytes up, %lld down, %lld ms", text_at(line, "end"),
                  number_at(line, "bytes_up"), number_at(line, "bytes_down"), number_at(line, "ms"));
    add_member(out, ", keys masked: ", line, "scrubbed");
}

static void print_line(const json_t *line)
{
    struct buffer text = { 0 };
    const char *event = text_at(line, "event");
    if (strcmp(event, "request") == 0) {
        describe_request(line, &text);
    } else if (strcmp(event, "response") == 0) {
        describe_response(line, &text);
    } else {
        buffer_add_text(&text, event);
        add_member(&text, " ", line, "action");
        add_member(&text, " ", line, "target");
        add_member(&text, " ", line, "sandbox");
        add_member(&text, " ", line, "host");
        add_member(&text, "  key ", line, "credential");
        add_member(&text, "  by ", line, "actor");
    }
    add_member(&text, "  ", line, "code");
    add_member(&text, ": ", line, "detail");
    say("%s %-16s %s", text_at(line, "time"), text_at(line, "id"), buffer_string(&text));
    buffer_free(&text);
}

static void show(const struct invocation *invocation, struct log_filter *filter, const struct log_line *line)
{
    json_t *parsed = json_loadb(line->text.ptr, line->text.len, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(parsed)) {
        notice("warning: %s:%" PRIu64 " is not a log line; run `keygate log verify`", line->file,
               line->number);
    } else if (log_filter_passes(filter, parsed)) {
        if (invocation->json)
            say("%.*s", SLICE_ARG(line->text));
        else
            print_line(parsed);
    }
    json_decref(parsed);
}

static bool show_all(const struct invocation *invocation, struct log_filter *filter, struct error *error)
{
    struct log_source source;
    struct log_reader *reader =
        log_source_find(invocation, &source, error) ? log_reader_open(source.path.text, error) : NULL;
    explicit_bzero(&source.key, sizeof source.key);
    enum log_read read = reader ? LOG_LINE : LOG_FAILED;
    while (read != LOG_FAILED && !ferror(stdout)) {
        struct log_line line;
        read = log_reader_next(reader, &line, error);
        if (read == LOG_LINE)
            show(invocation, filter, &line);
        else if (option_value(invocation, "follow") && fflush(stdout) == 0)
            poll(NULL, 0, FOLLOW_POLL_MS);
        else
            break;
    }
    log_reader_close(reader);
    return read != LOG_FAILED;
}

static enum status run(const struct invocation *invocation)
{
    struct log_filter filter;
    struct error error;
    enum status status = !log_filter_parse(invocation, &filter, &error)
                             ? usage_error(invocation, "%s", error.text)
                         : show_all(invocation, &filter, &error) ? STATUS_DONE
                                                                 : failure(&error);
    log_filter_free(&filter);
    return status;
}

const struct command log_command = {
    .name = "log",
    .summary = "Read the audit log, rotated files too",
    .details =
        "A request that passes the filters brings its response with it. --json prints the lines as they are.",
    .example = "keygate log --sandbox agent --decision deny --since 1h",
    .options =
        (const struct option[]){
            { "follow", NULL, "Keep printing new lines", false },
            { "sandbox", "S", "Only this sandbox", false },
            { "credential", "C", "Only this credential", false },
            { "host", "HOST", "Only this host", false },
            { "decision", "D", "Only this decision, such as deny", false },
            { "id", "ID", "Only this request", false },
            { "since", "WHEN", "From this long ago (15m), or this time", false },
            { "until", "WHEN", "Up to this long ago, or this time", false },
            LOG_FILE_OPTION,
            { 0 },
        },
    .run = run,
};
