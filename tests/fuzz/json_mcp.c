/* MCP's requests, and the filter of tools. */
#include "json.h"

#include "keygate/inspect/json.h"
#include "keygate/inspect/mcp.h"

static json_t *load(struct slice text)
{
    return json_loadb(text.ptr, text.len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

/* NULL after the last. */
static json_t *message_at(json_t *batch, size_t index)
{
    return json_is_array(batch) ? json_array_get(batch, index) : index == 0 ? batch : NULL;
}

static void check_calls_are_seen(struct slice body, struct slice names)
{
    json_t *batch = load(body), *message;
    for (size_t i = 0; (message = message_at(batch, i)); i++) {
        struct slice name = slice_next(&names, '\0');
        if (slice_equal(slice_at(message, "method"), SLICE("tools/call")))
            SAME(name, slice_at(json_object_get(message, "params"), "name"));
    }
    json_decref(batch);
}

void check_mcp_request(struct slice body)
{
    struct inspection inspection = specimen_inspect(specimen_of("application/json", body));
    struct buffer *refusal = scratch(), *result = scratch();
    struct slice names, root;
    if (!inspection_operations(&inspection, PROTOCOL_MCP, &names).kind) {
        check_calls_are_seen(body, names);
        if (mcp_write_refusal(&inspection, SLICE("no \"way\""), SLICE("{}"), refusal))
            HOLDS(json_check(buffer_slice(refusal), &root));
        if (mcp_write_result(&inspection, SLICE("done\n"), result))
            HOLDS(json_check(buffer_slice(result), &root));
    }
    inspection_free(&inspection);
}

static enum tool_offer offer(void *context, struct slice tool)
{
    (void)context;
    if (!slice_starts_with(tool, SLICE("get")))
        return TOOL_HIDDEN;
    return tool.len % 2 ? TOOL_OFFERED : TOOL_MOCKED;
}

static bool filter(bool is_event_stream, struct cutter cutter, struct slice body, struct buffer *out)
{
    struct tool_filter state = { .offer = offer,
                                 .is_event_stream = is_event_stream,
                                 .limit = INSPECTION_LIMIT };
    bool ok = true;
    while (ok && body.len > 0)
        ok = tool_filter_pass(&state, cut(&cutter, &body), false, out);
    ok = ok && tool_filter_pass(&state, SLICE(""), true, out);
    buffer_free(&state.pending);
    return ok;
}

static void check_tools_are_hidden(struct slice text)
{
    json_t *batch = load(text), *message;
    for (size_t i = 0; (message = message_at(batch, i)); i++) {
        json_t *tools = json_object_get(json_object_get(message, "result"), "tools");
        for (size_t t = 0; t < json_array_size(tools); t++)
            HOLDS(offer(NULL, slice_at(json_array_get(tools, t), "name")) != TOOL_HIDDEN);
    }
    json_decref(batch);
}

/* The HTML standard, section 9.2.6. */
static void check_events(struct slice stream)
{
    struct buffer *data = scratch();
    slice_skip(&stream, SLICE("\xef\xbb\xbf"));
    while (stream.len > 0) {
        struct slice line = slice_first_line(stream);
        stream = slice_from(stream, line.len);
        if (!slice_skip(&stream, SLICE("\r\n")))
            stream = slice_from(stream, 1);
        if (line.len == 0 && data->len > 0) {
            check_tools_are_hidden(buffer_slice(data));
            buffer_truncate(data, 0);
        } else if (slice_skip(&line, SLICE("data:"))) {
            buffer_add(data, line);
            buffer_add_byte(data, '\n');
        }
    }
}

void check_tool_filter(struct cutter cutter, struct slice body)
{
    for (int is_event_stream = 0; is_event_stream <= 1; is_event_stream++) {
        struct buffer *whole = scratch(), *pieced = scratch();
        bool ok = filter(is_event_stream, (struct cutter){ 0 }, body, whole);
        HOLDS(filter(is_event_stream, cutter, body, pieced) == ok);
        SAME(buffer_slice(whole), buffer_slice(pieced));
        if (is_event_stream)
            check_events(buffer_slice(whole));
        else if (ok)
            check_tools_are_hidden(buffer_slice(whole));
    }
}
