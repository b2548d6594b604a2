/* Edits the tools in tools/list results, and leaves every other byte as the origin wrote it. */
#include "keygate/inspect/mcp.h"

#include "keygate/inspect/json.h"
#include "keygate/inspect/text.h"

/* Copies what lies before `part`, and leaves `rest` just after it. */
static void copy_up_to(struct slice *rest, struct slice part, struct buffer *out)
{
    size_t before = (size_t)(part.ptr - rest->ptr);
    buffer_add(out, slice_head(*rest, before));
    *rest = slice_from(*rest, before + part.len);
}

/* A mock cannot fit an `outputSchema`, or start the task that `execution` promises. */
static void write_mocked_tool(struct slice tool, struct buffer *out)
{
    struct json_cursor cursor = json_enter(tool);
    struct buffer key = { 0 };
    const char *separator = "";
    buffer_add_byte(out, '{');
    for (struct slice value; json_next(&cursor, &value);) {
        buffer_truncate(&key, 0);
        json_unescape(cursor.key, &key);
        if (slice_equal(buffer_slice(&key), SLICE("outputSchema")) ||
            slice_equal(buffer_slice(&key), SLICE("execution")))
            continue;
        buffer_printf(out, "%s\"%.*s\":%.*s", separator, SLICE_ARG(cursor.key), SLICE_ARG(value));
        separator = ",";
    }
    buffer_add_byte(out, '}');
    out->failed |= key.failed;
    buffer_free(&key);
}

static void write_tools(const struct tool_filter *filter, struct slice tools, struct buffer *out)
{
    struct json_cursor cursor = json_enter(tools);
    struct buffer text = { 0 };
    const char *separator = "";
    buffer_add_byte(out, '[');
    for (struct slice tool, name; json_next(&cursor, &tool);) {
        if (!json_member(tool, SLICE("name"), &name) || !json_opens_with(name, '"'))
            continue;
        buffer_truncate(&text, 0);
        json_write_meaning(name, &text);
        out->failed |= text.failed;
        enum tool_offer offer = filter->offer(filter->context, buffer_slice(&text));
        if (offer == TOOL_HIDDEN)
            continue;
        buffer_add_text(out, separator);
        if (offer == TOOL_MOCKED)
            write_mocked_tool(tool, out);
        else
            buffer_add(out, tool);
        separator = ",";
    }
    buffer_add_byte(out, ']');
    buffer_free(&text);
}

static bool filter_messages(const struct tool_filter *filter, struct slice text, struct buffer *out)
{
    struct slice root = { 0 };
    /* Some parsers take more than JSON, such as NaN, so what cannot be read passes only if it lists nothing.
     */
    if (!json_check(text, &root)) {
        buffer_add(out, text);
        return slice_find(text, SLICE("\"tools\"")) == text.len;
    }
    struct json_cursor batch = json_enter_batch(root);
    for (struct slice message, result, tools; json_next(&batch, &message);) {
        if (!json_member(message, SLICE("result"), &result) || !json_member(result, SLICE("tools"), &tools))
            return false;
        if (json_opens_with(tools, '[')) {
            copy_up_to(&text, tools, out);
            write_tools(filter, tools, out);
        }
    }
    buffer_add(out, text);
    return true;
}

static bool take_data(struct slice *line)
{
    if (!slice_skip(line, SLICE("data:")))
        return false;
    slice_skip(line, SLICE(" "));
    return true;
}

static void write_event(struct slice event, struct slice data, struct buffer *out)
{
    while (event.len > 0) {
        struct slice line = text_take_line(&event);
        if (line.len > 0 && !take_data(&line))
            buffer_printf(out, "%.*s\n", SLICE_ARG(line));
    }
    while (data.len > 0) {
        struct slice line = text_take_line(&data);
        buffer_printf(out, "data: %.*s\n", SLICE_ARG(line));
    }
    buffer_add_byte(out, '\n');
}

/* The HTML standard, section 9.2.6. */
static bool filter_event(struct tool_filter *filter, struct buffer *out)
{
    struct slice whole = buffer_slice(&filter->pending), event = whole;
    struct buffer data = { .cap = SIZE_MAX }, kept = data;
    if (!filter->has_begun)
        slice_skip(&event, SLICE("\xef\xbb\xbf"));
    filter->has_begun = true;
    for (struct slice rest = event; rest.len > 0;) {
        struct slice line = text_take_line(&rest);
        if (take_data(&line))
            buffer_printf(&data, "%.*s\n", SLICE_ARG(line));
    }
    bool ok = filter_messages(filter, buffer_slice(&data), &kept) && !data.failed && !kept.failed;
    if (ok && slice_equal(buffer_slice(&data), buffer_slice(&kept)))
        buffer_add(out, whole);
    else if (ok)
        write_event(event, buffer_slice(&kept), out);
    buffer_free(&data);
    buffer_free(&kept);
    buffer_free(&filter->pending);
    return ok;
}

static bool pass_events(struct tool_filter *filter, struct slice bytes, struct buffer *out)
{
    while (bytes.len > 0 && !filter->pending.failed) {
        struct slice text = slice_first_line(bytes), piece = text.len > 0 ? text : slice_head(bytes, 1);
        bool completes_line_end = filter->after_cr && piece.ptr[0] == '\n';
        bool ends_event = text.len == 0 && !filter->in_line && !completes_line_end;
        /* A comment between events keeps the stream alive, so it must not wait for the next. */
        bool ends_comment = text.len == 0 && slice_starts_with(buffer_slice(&filter->pending), SLICE(":"));
        buffer_add(completes_line_end && filter->pending.len == 0 ? out : &filter->pending, piece);
        bytes = slice_from(bytes, piece.len);
        filter->in_line = text.len > 0;
        filter->after_cr = piece.ptr[0] == '\r';
        if ((ends_event || ends_comment) && !filter->pending.failed && !filter_event(filter, out))
            return false;
    }
    return !filter->pending.failed;
}

bool tool_filter_pass(struct tool_filter *filter, struct slice bytes, bool last, struct buffer *out)
{
    filter->pending.cap = filter->limit;
    if (filter->is_event_stream)
        return pass_events(filter, bytes, out) && (!last || filter_event(filter, out)) && !out->failed;
    buffer_add(&filter->pending, bytes);
    return !filter->pending.failed &&
           (!last || filter_messages(filter, buffer_slice(&filter->pending), out)) && !out->failed;
}
