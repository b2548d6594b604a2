/*
 * mcp_tool = PATTERN, ...
 *
 * It also judges the rule's `json` lines, against each call in turn.
 */
#include "policy/field_tests.h"
#include "policy/operation_patterns.h"

#include "keygate/inspect/mcp.h"
#include "keygate/inspect/operations.h"

static void read_mcp_tool(struct loader *loader, struct slice value, void *field)
{
    loader_add_operation(loader, PROTOCOL_MCP, value, field);
}

/* Set-up traffic is free, and may have no body to show that it is MCP's. So it must not reach the host's
 * other paths. */
static bool is_mcp_endpoint(const struct rule *rule, const struct subject *subject)
{
    const struct reading *reading = &subject->reading;
    struct room room;
    bool is_endpoint =
        slice_equal(reading->path, SLICE("/mcp")) || slice_equal(reading->path, SLICE("/mcp/"));
    for (size_t i = 0; i < rule->paths.count; i++) {
        struct slice pattern =
            fill_path(&rule->paths.items[i], reading->path_steps, subject->facts->values, &room);
        is_endpoint |=
            (slice_equal(pattern, reading->path) && !slice_has(pattern, '*')) ||
            (slice_ends_with(pattern, SLICE("/mcp")) && glob_match_path(pattern, reading->path, false));
    }
    return is_endpoint;
}

/* Only a POST can call a tool. Other methods open and close a session. */
static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    struct slice method = subject->reading.method;
    bool is_endpoint = is_mcp_endpoint(rule, subject);
    (void)data;
    if (matches_widely(rule, subject) || slice_equal(method, SLICE("POST")))
        return (struct match){ .bars_set_up = !is_endpoint };
    if (subject->request->length == 0 && is_endpoint && mcp_is_session_request(subject->facts->body, method))
        return SET_UP;
    return DIFFERS_IN(MCP_TOOL);
}

/* An allow needs every call in a batch to match, and a deny any one. */
static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    const struct strings *tools = data;
    const struct field_tests *arguments = rule_condition(rule, &json_condition);
    struct inspection *body = facts->body;
    struct slice names, root = { 0 }, message = { 0 };
    struct obstacle obstacle = inspection_operations(body, PROTOCOL_MCP, &names);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    if (arguments)
        obstacle = inspection_index_json(body, &root);
    struct match outcome = DIFFERS_IN(MCP_TOOL);
    if (names.len == 0)
        return outcome;
    bool calls = false;
    for (struct json_cursor batch = json_enter_batch(root); names.len > 0;) {
        struct slice name = slice_next(&names, '\0');
        bool has_message = json_next(&batch, &message);
        if (mcp_is_set_up(name))
            continue;
        calls = true;
        if (slice_starts_with(name, MCP_METHOD_PREFIX) ||
            !patterns_match(*tools, name, is_wide, facts->values))
            outcome = DIFFERS_IN(MCP_TOOL);
        else if (!arguments)
            outcome = MATCHES;
        else if (has_message)
            outcome = field_tests_match_body(arguments, is_wide, body, &message, facts->values);
        else
            outcome = match_obstructed(obstacle);
        if (!outcome.obstacle.kind && (outcome.mismatch == MISMATCH_NONE) != is_wide)
            continue;
        if (!outcome.culprit.key)
            outcome.culprit = culprit_keep(body, MISMATCH_MCP_TOOL, 0, name);
        return outcome;
    }
    return calls || is_wide ? outcome : SET_UP;
}

static void write_cause(const void *data, const struct cause *cause, struct buffer *out)
{
    (void)data;
    operation_write_cause("tool", cause->value, out);
}

static const struct key keys[] = {
    { "mcp_tool", KEY_LIST, read_mcp_tool, 0, "any",
      "Patterns for the tool of a `tools/call`. `initialize`, `server/discover`, `ping`, `tools/list`, "
      "`logging/setLevel`, `notifications/*`, a `subscriptions/listen` that names no resource, `tasks/get`, "
      "`tasks/result`, `tasks/update`, `tasks/cancel` and the client's responses match too, as do a GET for the "
      "event stream and a DELETE with `Mcp-Session-Id`. At the endpoint, these are a `read` that uses up no "
      "limit. The endpoint is a `path` that has no wildcard or ends in `/mcp`. The headers `Mcp-Method` "
      "and `Mcp-Name` must agree with the message. With `rate` or `max_uses`, a batch of several calls is "
      "refused." },
    { 0 },
};

DEFINE_BODY_CONDITION(MCP_TOOL, mcp_tool, .keys = keys, .size = sizeof(struct strings),
                      .takes_variables = true, .finish = NULL, .match = match, .need = NULL,
                      .conclude = conclude, .describe = describe_patterns, .write_cause = write_cause);
