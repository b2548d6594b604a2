/* The Model Context Protocol over Streamable HTTP: what a request calls, refusing it, and hiding tools. */
#pragma once

#include "keygate/inspect/inspection.h"

/* Lists the tools and methods that the request calls, for inspection_operations(). */
MUST_USE struct obstacle mcp_read_request(struct inspection *inspection, struct operations *operations);

/* Whether the operation only keeps a session going, or follows up a call that was allowed. */
bool mcp_is_set_up(struct slice operation);
/* Whether the request, which has no body, looks like the opening of an event stream or the end of a session.
 */
bool mcp_is_session_request(const struct inspection *inspection, struct slice method);

/* Makes a new inspection that of a call of `tool`, with arguments unknown. `text` must outlive it. */
void mcp_suppose_call(struct inspection *inspection, struct slice tool, struct buffer *text);

/* Writes a JSON-RPC error for each message that expects an answer. `data` is JSON. False if none does. */
MUST_USE bool mcp_write_refusal(const struct inspection *inspection, struct slice message, struct slice data,
                                struct buffer *out);

/* As mcp_write_refusal(), but writes a tool's result whose content is `text`. A JSON object is its structured
 * content too. */
MUST_USE bool mcp_write_result(const struct inspection *inspection, struct slice text, struct buffer *out);

enum tool_offer {
    TOOL_HIDDEN,
    TOOL_OFFERED,
    TOOL_MOCKED, /* listed without what it says of its results, to which a client would hold a mock */
};

/* Removes tools from the tools/list results in a response. Set the members up to `limit`, and zero the rest.
 */
struct tool_filter {
    enum tool_offer (*offer)(void *context, struct slice tool);
    void *context;
    bool is_event_stream;
    size_t limit; /* on one message */

    struct buffer pending; /* the body, or the event that has not ended yet */
    bool in_line, after_cr, has_begun;
};

/* Appends what may go to the client now. False if a message is too large, or may list tools and is malformed.
 */
MUST_USE bool tool_filter_pass(struct tool_filter *filter, struct slice bytes, bool last, struct buffer *out);
