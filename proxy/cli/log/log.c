#include "cli/amounts.h"
#include "scan.h"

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
                  text_at(line, "sandbox")[0] ? text_at(line, "sandbox")
                  : text_at(line, "actor")[0] ? "(keygate)"
                                              : "-");
    add_member(out, " ", line, "method");
    if (host[0])
        buffer_printf(out, strchr(host, ':') ? " %s%s[%s]" : " %s%s%s", scheme, scheme[0] ? "://" : "", host);
    if (!scheme[0] || number_at(line, "port") != scheme_port(strcmp(scheme, "https") == 0))
        add_member(out, ":", line, "port");
    add_member(out, host[0] ? "" : " ", line, "path");
    add_member(out, "  with ", line, "query");
    add_member(out, "  ", line, "operation");
    add_member(out, "  rule ", line, "rule");
    add_member(out, "  ", line, "approval");
    add_member(out, " by ", line, "approver");
    add_member(out, " under ", line, "grant");
    add_member(out, text_at(line, "code")[0] ? "  asked for " : "  key ", line, "credentials");
}

static void describe_usage(const json_t *line, struct buffer *out)
{
    if (!json_object_get(line, "input_tokens"))
        return;
    add_member(out, ", model ", line, "model");
    add_member(out, flag_at(line, "estimated") ? ", about " : ", ", line, "input_tokens");
    buffer_add_text(out, " tokens in");
    if (number_at(line, "cached_tokens") > 0)
        buffer_printf(out, " (%lld cached)", number_at(line, "cached_tokens"));
    buffer_printf(out, ", %lld out", number_at(line, "output_tokens"));
    if (json_object_get(line, "cost"))
        buffer_printf(out, ", %s", dollars_phrase(json_object_get(line, "cost")).text);
}

static void describe_response(const json_t *line, struct buffer *out)
{
    buffer_add_text(out, "  ->");
    add_member(out, "  ", line, "status");
    buffer_printf(out, " %s, %lld bytes up, %lld down, %lld ms", text_at(line, "end"),
                  number_at(line, "bytes_up"), number_at(line, "bytes_down"), number_at(line, "ms"));
    describe_usage(line, out);
    add_member(out, ", in ", line, "country");
    add_member(out, ", AS", line, "asn");
    add_member(out, ", keys masked: ", line, "scrubbed");
}

static void describe_summary(const json_t *line, struct buffer *out)
{
    buffer_printf(out, "%-6s %s %lld more since %s", text_is(line, "of", "alarm") ? "alarm" : "deny",
                  text_at(line, "sandbox")[0] ? text_at(line, "sandbox") : "-", number_at(line, "count"),
                  text_at(line, "since"));
    add_member(out, "  rule ", line, "rule");
    add_member(out, "  key ", line, "credential");
    add_member(out, "  placeholder of ", line, "target");
}

static void print_line(const json_t *line)
{
    struct buffer text = { 0 };
    const char *event = text_at(line, "event");
    if (strcmp(event, "request") == 0) {
        describe_request(line, &text);
    } else if (strcmp(event, "response") == 0) {
        describe_response(line, &text);
    } else if (strcmp(event, "summary") == 0) {
        describe_summary(line, &text);
    } else {
        buffer_add_text(&text, event);
        add_member(&text, " ", line, "action");
        add_member(&text, " ", line, "sandbox");
        add_member(&text, strcmp(event, "alarm") == 0 ? " used a placeholder of " : " ", line, "target");
        add_member(&text, " ", line, "host");
        add_member(&text, "  key ", line, "credential");
        add_member(&text, "  ", line, "kind");
        add_member(&text, " in the ", line, "place");
        add_member(&text, "  owner ", line, "owner");
        add_member(&text, "  by ", line, "actor");
    }
    add_member(&text, "  ", line, "code");
    add_member(&text, ": ", line, "detail");
    say("%s %-16s %s", text_at(line, "time"), text_at(line, "id"), buffer_string(&text));
    buffer_free(&text);
}

static void show_in_words(void *context, json_t *line, struct slice text)
{
    (void)context;
    (void)text;
    print_line(line);
}

static void show_as_written(void *context, json_t *line, struct slice text)
{
    (void)context;
    (void)line;
    say("%.*s", SLICE_ARG(text));
}

static enum status run(const struct invocation *invocation)
{
    return log_scan(invocation, invocation->json ? show_as_written : show_in_words, NULL);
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
            { "owner", "U", "Only this owner", false },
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
