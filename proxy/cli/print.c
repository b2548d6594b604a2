#include "print.h"

#include "keygate/admin/views.h"
#include "keygate/base/encoding.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <stdio.h>

enum { COLUMNS_MAX = 12, JOINED_MAX = 5 };

PRINTF_LIKE(2, 0) static void print_line(FILE *out, const char *format, va_list arguments)
{
    struct buffer raw = { 0 }, safe = { 0 };
    buffer_vprintf(&raw, format, arguments);
    terminal_escape(buffer_slice(&raw), &safe);
    fprintf(out, "%s\n", buffer_string(&safe));
    buffer_free(&raw);
    buffer_free(&safe);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, format, arguments);
    va_end(arguments);
}

void say_text(const char *lead, struct slice text)
{
    struct buffer safe = { .cap = SIZE_MAX };
    terminal_escape(text, &safe);
    printf("%s%s\n", lead, buffer_string(&safe));
    buffer_free(&safe);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, format, arguments);
    va_end(arguments);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void print_each(const json_t *findings, const char *severity)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (number_at(finding, "line") > 0)
            complain("%s:%lld: %s: %s", text_at(finding, "file"), number_at(finding, "line"), severity,
                     text_at(finding, "message"));
        else
            complain("%s: %s: %s", text_at(finding, "file"), severity, text_at(finding, "message"));
    }
}

void print_findings(const json_t *object)
{
    print_each(json_object_get(object, "errors"), "error");
    print_each(json_object_get(object, "warnings"), "warning");
}

void print_diagnostics(const struct diagnostics *diagnostics)
{
    json_t *view = json_object();
    view_diagnostics(diagnostics, view);
    print_findings(view);
    json_decref(view);
}

void print_table(json_t *rows)
{
    size_t widths[COLUMNS_MAX] = { 0 },
           columns = size_min(json_array_size(json_array_get(rows, 0)), COLUMNS_MAX);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (size_t column = 0; column < columns; column++) {
            size_t len = json_string_length(json_array_get(json_array_get(rows, row), column));
            widths[column] = len > widths[column] ? len : widths[column];
        }
    }
    for (size_t row = 0; row < json_array_size(rows); row++) {
        struct buffer line = { 0 };
        for (size_t column = 0; column < columns; column++) {
            const char *cell = json_string_value(json_array_get(json_array_get(rows, row), column));
            buffer_printf(&line, "%-*s", column + 1 < columns ? (int)widths[column] + 2 : 0,
                          cell ? cell : "");
        }
        say("%s", buffer_string(&line));
        buffer_free(&line);
    }
    json_decref(rows);
}

struct time_text when_at(const json_t *object, const char *key)
{
    struct time_text result = { "never" };
    millis time, now = clock_wall();
    if (!time_parse(slice_of(text_at(object, key)), &time))
        return result;
    millis distance = time > now ? time - now : now - time;
    distance = distance < SECOND ? SECOND : (distance + SECOND / 2) / SECOND * SECOND;
    snprintf(result.text, sizeof result.text, time > now ? "in %.20s" : "%.20s ago",
             duration_format(distance).text);
    return result;
}

struct phrase streams_cut(const json_t *reply)
{
    struct phrase result;
    int count = (int)number_at(reply, "streams_cut");
    snprintf(result.text, sizeof result.text, "Cut %d stream%s%s.", count, count == 1 ? "" : "s",
             json_array_size(json_object_get(reply, "nodes")) > 1 ? " on this node" : "");
    return result;
}

static void say_nodes_that_are(const json_t *nodes, const char *state, const char *lead)
{
    struct buffer names = { 0 };
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (text_is(node, "state", state))
            buffer_printf(&names, "%s%s", names.len > 0 ? ", " : "", text_at(node, "name"));
    }
    if (names.len > 0)
        say("%s: %s.", lead, buffer_string(&names));
    buffer_free(&names);
}

void say_nodes(const json_t *reply)
{
    const json_t *nodes = json_object_get(reply, "nodes");
    say_nodes_that_are(nodes, "confirmed", "Confirmed by");
    say_nodes_that_are(nodes, "lease_expired", "Lease ran out, so serving nothing until caught up");
}

struct phrase secret_title(const json_t *view)
{
    struct phrase title;
    snprintf(title.text, sizeof title.text, "%s%s%s", text_at(view, "name"),
             text_at(view, "owner")[0] ? " of " : "", text_at(view, "owner"));
    return title;
}

static json_t *join_first(const json_t *array, size_t most)
{
    struct buffer text = { 0 };
    size_t count = json_array_size(array);
    for (size_t i = 0; i < size_min(count, most); i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(array, i)));
    if (count > most)
        buffer_printf(&text, " and %zu more", count - most);
    json_t *result = json_string(count > 0 ? buffer_string(&text) : "-");
    buffer_free(&text);
    return result;
}

json_t *joined(const json_t *array)
{
    return join_first(array, JOINED_MAX);
}

json_t *joined_whole(const json_t *array)
{
    return join_first(array, SIZE_MAX);
}

void print_warnings(const json_t *reply)
{
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        notice("warning: %s", json_string_value(json_array_get(warnings, i)));
}
