/* Takes the tools that the policy would never let a sandbox call out of an MCP server's list of tools. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/mcp.h"
#include "keygate/inspect/media.h"
#include "keygate/os/clock.h"

enum { TOOL_LIST_MAX = 2 * 1024 * 1024 };

struct tool_list {
    struct filter filter;
    struct tool_filter tools;
};

static struct tool_list *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct tool_list, filter);
}

static bool applies(const struct exchange *exchange)
{
    /* An event stream that is resumed may repeat any earlier response. */
    bool may_resume_stream = slice_equal(exchange->request->method, SLICE("GET"));
    return exchange->verdict.speaks_mcp && (exchange->body.inspection.mcp.lists_tools || may_resume_stream);
}

static enum tool_offer offer_tool(void *context, struct slice tool)
{
    struct exchange *exchange = context;
    struct candidate candidate;
    struct facts facts = judge_facts(exchange, &exchange->connection.endpoint, clock_wall(), &candidate);
    return policy_offer_tool(judge_profile(exchange), exchange->request, &facts, tool);
}

static enum step response_head(struct filter *filter, struct response *response)
{
    struct exchange *exchange = filter->exchange;
    bool is_event_stream = media_is(response->fields, SLICE("text/event-stream"));
    bool is_result = media_of(response->fields) == MEDIA_JSON && exchange->body.inspection.mcp.lists_tools;
    filter->is_idle = !applies(exchange) || !response->has_body || !(is_event_stream || is_result);
    if (filter->is_idle)
        return filter_pass_response_head(filter, response);
    if (coding_of_response(response) != CODING_IDENTITY)
        return filter_withhold(
            filter, REFUSE(UPSTREAM_PROTOCOL, "the origin compressed a list of tools, though asked not to"));

    of(filter)->tools = (struct tool_filter){
        .offer = offer_tool, .context = exchange, .is_event_stream = is_event_stream, .limit = TOOL_LIST_MAX
    };
    response->length = LENGTH_UNKNOWN;
    return filter_pass_response_head(filter, response);
}

static struct refusal filter_tools(struct tool_filter *tools, struct slice bytes, bool is_last,
                                   struct buffer *kept)
{
    bool ok;
    if (!HAD_MEMORY_FOR(ok = tool_filter_pass(tools, bytes, is_last, kept)))
        return OUT_OF_MEMORY; /* a tool may have been misjudged */
    return ok ? NO_REFUSAL : REFUSE(UPSTREAM_PROTOCOL, "a list of tools is malformed or too large");
}

static enum step pass_kept(struct filter *filter, struct slice bytes, bool is_last)
{
    struct buffer kept = { 0 };
    struct refusal refusal = filter_tools(&of(filter)->tools, bytes, is_last, &kept);
    enum step next = refusal.code ? filter_withhold(filter, refusal)
                                  : filter_pass_response_body(filter, buffer_slice(&kept));
    buffer_free(&kept);
    return next;
}

static enum step response_body(struct filter *filter, struct slice bytes)
{
    return pass_kept(filter, bytes, false);
}

static enum step response_end(struct filter *filter, struct fields trailers)
{
    enum step next = pass_kept(filter, SLICE(""), true);
    return next == STEP_WAIT ? filter_pass_response_end(filter, trailers) : next;
}

static size_t memory(const struct filter *filter)
{
    return of(filter)->tools.pending.size;
}

static void free_filter(struct filter *filter)
{
    buffer_free(&of(filter)->tools.pending);
}

DEFINE_FILTER(TOOL_LIST) = {
    .size = sizeof(struct tool_list),
    .applies = applies,
    .needs_plain_response = true,
    .response_head = response_head,
    .response_body = response_body,
    .response_end = response_end,
    .memory = memory,
    .free = free_filter,
};
