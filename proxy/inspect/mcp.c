#include "keygate/inspect/mcp.h"

#include "keygate/base/encoding.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/operations.h"

enum { BATCH_MAX = 256, ID_MAX = 256, SERVER_ERROR = -32003 };

#define MALFORMED OBSTACLE(UNREADABLE, "the body is not an MCP message")

/* A task is reached by an id that only its call was told. tasks/list would tell those of others who use the
 * key. */
bool mcp_is_set_up(struct slice operation)
{
    static const char *const methods[] = { "",
                                           "initialize",
                                           "server/discover",
                                           "ping",
                                           "tools/list",
                                           "logging/setLevel",
                                           "subscriptions/listen",
                                           "tasks/get",
                                           "tasks/result",
                                           "tasks/update",
                                           "tasks/cancel" };
    if (!slice_skip(&operation, MCP_METHOD_PREFIX))
        return false;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (slice_equal(operation, slice_of(methods[i])))
            return true;
    }
    return slice_starts_with(operation, SLICE("notifications/"));
}

/* A log keeps no headers, so a request that is recalled from one is taken to have had them. */
bool mcp_is_session_request(const struct inspection *inspection, struct slice method)
{
    struct fields fields = inspection->request->fields;
    const struct field *accept = fields_find(fields, SLICE("accept"));
    if (slice_equal(method, SLICE("GET")))
        return inspection->is_recalled ||
               (accept && slice_find(accept->value, SLICE("text/event-stream")) < accept->value.len);
    return slice_equal(method, SLICE("DELETE")) &&
           (inspection->is_recalled || fields_find(fields, SLICE("mcp-session-id")));
}

static bool read_string(struct slice value, struct buffer *text)
{
    buffer_truncate(text, 0);
    if (json_opens_with(value, '"'))
        json_write_meaning(value, text);
    return text->len > 0 && !text->failed;
}

/* Newer clients repeat the method and the tool in headers, by which a gateway may route. */
static bool header_agrees(const struct inspection *inspection, struct slice name, struct slice value)
{
    struct fields fields = inspection->request->fields;
    const struct field *field = fields_find(fields, name);
    struct slice written = field ? field->value : SLICE("");
    struct buffer decoded = { 0 };
    if (slice_ends_with(written, SLICE("?=")) && slice_skip(&written, SLICE("=?base64?")))
        written = base64_decode(slice_head(written, written.len - 2), &decoded) ? buffer_slice(&decoded)
                                                                                : SLICE("?");
    bool agrees = !field || (fields_count(fields, name) == 1 && slice_equal(written, value));
    buffer_free(&decoded);
    return agrees;
}

static struct obstacle read_call(const struct inspection *inspection, struct slice message,
                                 struct buffer *text, struct operations *operations)
{
    struct slice params, name;
    if (!json_member(message, SLICE("params"), &params) || !json_member(params, SLICE("name"), &name))
        return AMBIGUOUS_KEY;
    if (!read_string(name, text) || slice_starts_with(buffer_slice(text), MCP_METHOD_PREFIX) ||
        !header_agrees(inspection, SLICE("mcp-name"), buffer_slice(text)))
        return MALFORMED;
    return operations_add(operations, SLICE(""), buffer_slice(text));
}

/* Listening to a resource is what older revisions call resources/subscribe, and no more a part of set-up. */
static struct obstacle read_listen(struct slice message, struct operations *operations)
{
    struct slice params, wanted, resources, first;
    if (!json_member(message, SLICE("params"), &params) ||
        !json_member(params, SLICE("notifications"), &wanted) ||
        !json_member(wanted, SLICE("resourceSubscriptions"), &resources))
        return AMBIGUOUS_KEY;
    struct json_cursor cursor = json_enter_batch(resources);
    bool names_resource = resources.len > 0 && json_next(&cursor, &first);
    return operations_add(operations, MCP_METHOD_PREFIX,
                          slice_of(names_resource ? "resources/subscribe" : "subscriptions/listen"));
}

/* A request to some other API must not pass by having JSON-RPC's members beside its own. */
static struct obstacle read_envelope(struct slice message, struct json_memo *memo, struct slice *method,
                                     struct slice *id, struct buffer *text)
{
    static const char *const names[] = { "jsonrpc", "method", "id", "params", "result", "error" };
    struct slice members[COUNT_OF(names)], each;
    size_t known = 0, count = 0;
    struct json_cursor cursor = json_enter(message);
    for (cursor.memo = memo; json_next(&cursor, &each);) {
        if (++count > COUNT_OF(names))
            return MALFORMED;
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!json_step(message, slice_of(names[i]), memo, &members[i]))
            return AMBIGUOUS_KEY;
        known += members[i].len > 0;
    }
    *method = members[1];
    *id = members[2];
    bool is_one_kind = (method->len > 0) + (members[4].len > 0) + (members[5].len > 0) == 1;
    return count == known && is_one_kind && read_string(members[0], text) &&
                   slice_equal(buffer_slice(text), SLICE("2.0"))
               ? NO_OBSTACLE
               : MALFORMED;
}

static struct obstacle read_message(struct inspection *inspection, struct slice message, struct buffer *text,
                                    struct operations *operations)
{
    struct slice method, id;
    struct obstacle obstacle = read_envelope(message, &inspection->memo, &method, &id, text);
    if (obstacle.kind)
        return obstacle;
    if (id.len > ID_MAX || operations->count == BATCH_MAX)
        return MALFORMED;
    if (method.len == 0)
        return id.len > 0 && header_agrees(inspection, SLICE("mcp-method"), SLICE(""))
                   ? operations_add(operations, MCP_METHOD_PREFIX, SLICE(""))
                   : MALFORMED;
    if (id.len > 0) {
        buffer_add(&inspection->mcp.ids, id);
        buffer_add_byte(&inspection->mcp.ids, '\0');
    }
    if (!read_string(method, text) || !header_agrees(inspection, SLICE("mcp-method"), buffer_slice(text)))
        return MALFORMED;
    struct slice name = buffer_slice(text);
    inspection->mcp.calls += slice_equal(name, SLICE("tools/call"));
    if (slice_equal(name, SLICE("tools/call")))
        return read_call(inspection, message, text, operations);
    if (slice_equal_nocase(slice_trim(name), SLICE("tools/call")))
        return MALFORMED;
    if (slice_equal(name, SLICE("subscriptions/listen")))
        return read_listen(message, operations);
    inspection->mcp.lists_tools |= slice_equal(name, SLICE("tools/list"));
    return operations_add(operations, MCP_METHOD_PREFIX, name);
}

struct obstacle mcp_read_request(struct inspection *inspection, struct operations *operations)
{
    struct slice root;
    struct obstacle obstacle = inspection_json(inspection, &root);
    if (obstacle.kind || root.len == 0 ||
        (obstacle = inspection_check_query(inspection, SLICE("method"))).kind ||
        (obstacle = inspection_check_query(inspection, SLICE("params"))).kind)
        return obstacle;
    struct buffer text = { 0 };
    struct json_cursor batch = json_enter_batch(root);
    inspection->mcp.is_batch = json_opens_with(root, '[');
    for (struct slice message; !obstacle.kind && json_next(&batch, &message);)
        obstacle = read_message(inspection, message, &text, operations);
    buffer_free(&text);
    return obstacle.kind || operations->count > 0 ? obstacle : MALFORMED;
}

void mcp_suppose_call(struct inspection *inspection, struct slice tool, struct buffer *text)
{
    struct operations *operations = &inspection->operations[PROTOCOL_MCP];
    buffer_add_text(text, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":");
    json_quote(tool, text);
    buffer_add_text(text, "}}");
    inspection->json_root = text->failed ? SLICE("") : buffer_slice(text);
    inspection->is_supposed = operations->is_read = true;
    operations->obstacle =
        slice_starts_with(tool, MCP_METHOD_PREFIX) ? MALFORMED : operations_add(operations, SLICE(""), tool);
}

/* Takes over `outcome`, the member that follows each id. */
static bool write_responses(const struct inspection *inspection, struct buffer *outcome, struct buffer *out)
{
    struct slice names, ids = buffer_slice(&inspection->mcp.ids);
    bool is_expected = inspection_protocol(inspection, &names) == PROTOCOL_MCP && ids.len > 0;
    if (is_expected) {
        buffer_add_text(out, inspection->mcp.is_batch ? "[" : "");
        while (ids.len > 0) {
            struct slice id = slice_next(&ids, '\0');
            buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,%.*s}%s", SLICE_ARG(id),
                          SLICE_ARG(buffer_slice(outcome)), ids.len > 0 ? "," : "");
        }
        buffer_add_text(out, inspection->mcp.is_batch ? "]\n" : "\n");
        out->failed |= outcome->failed;
    }
    buffer_free(outcome);
    return is_expected;
}

bool mcp_write_refusal(const struct inspection *inspection, struct slice message, struct slice data,
                       struct buffer *out)
{
    struct buffer error = { 0 };
    buffer_printf(&error, "\"error\":{\"code\":%d,\"message\":", SERVER_ERROR);
    json_quote(message, &error);
    buffer_printf(&error, ",\"data\":%.*s}", SLICE_ARG(data));
    return write_responses(inspection, &error, out);
}

bool mcp_write_result(const struct inspection *inspection, struct slice text, struct buffer *out)
{
    struct buffer result = { 0 };
    struct slice root;
    /* Revision 2026-07-28 requires resultType, and clients of older ones ignore it. */
    buffer_add_text(&result,
                    "\"result\":{\"resultType\":\"complete\",\"content\":[{\"type\":\"text\",\"text\":");
    json_quote(text, &result);
    buffer_add_text(&result, "}]");
    if (json_check(text, &root) && json_opens_with(root, '{'))
        buffer_printf(&result, ",\"structuredContent\":%.*s", SLICE_ARG(root));
    buffer_add_byte(&result, '}');
    return write_responses(inspection, &result, out);
}
