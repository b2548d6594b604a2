#include "inspecting.h"

#include "keygate/inspect/mcp.h"

#define MESSAGE(members) "{\"jsonrpc\":\"2.0\"," members "}"
#define CALL(id, params) MESSAGE("\"id\":" id ",\"method\":\"tools/call\",\"params\":" params)
#define NOTIFICATION MESSAGE("\"method\":\"notifications/initialized\"")
#define LISTEN(wanted) \
    MESSAGE("\"id\":1,\"method\":\"subscriptions/listen\",\"params\":{\"notifications\":{" wanted "}}")
#define REFUSAL(id) \
    MESSAGE("\"id\":" id ",\"error\":{\"code\":-32003,\"message\":\"\\\"no\\\"\",\"data\":{}}")

#define LISTED(tools) "{\"id\":1,\"result\":{\"tools\":[" tools "],\"nextCursor\":\"c\"}}"
#define GET "{\"name\":\"get\"}"
#define DROP "{\"name\":\"drop\"}"

enum { MESSAGE_LIMIT = 256 };

TEST(a_request_gives_its_tools_and_methods)
{
    static const struct body_row rows[] = {
        { CALL("1", "{\"arguments\":{\"name\":\"x\"},\"name\":\"\\u0067et\"}"), "get" },
        { MESSAGE("\"method\":\"tools\\/call\",\"params\":{\"name\":\"get\"}"), "get" },
        { MESSAGE("\"id\":1,\"method\":\"initialize\""), "method:initialize" },
        { MESSAGE("\"id\":1,\"result\":{}"), "method:" },
        { "[" CALL("1", GET) "," NOTIFICATION "," CALL("2", DROP) "]",
          "get method:notifications/initialized drop" },
        { LISTEN("\"toolsListChanged\":true"), "method:subscriptions/listen" },
        { LISTEN("\"resourceSubscriptions\":[]"), "method:subscriptions/listen" },
        { LISTEN("\"resourceSubscriptions\":[\"a\"]"), "method:resources/subscribe" },
        { LISTEN("\"resourceSubscriptions\":\"a\""), "method:resources/subscribe" },
        { LISTEN("\"resourceSubscriptions\":[],\"resourceSubscriptions\":[\"a\"]"), UNREADABLE },
        { "[]", UNREADABLE },
        { "[[" CALL("1", GET) "]]", UNREADABLE },
        { "{\"id\":1,\"method\":\"ping\"}", UNREADABLE },
        { MESSAGE("\"result\":{}"), UNREADABLE },
        { MESSAGE("\"id\":1,\"method\":[\"ping\"]"), UNREADABLE },
        { MESSAGE("\"method\":\"ping\",\"Method\":\"tools/call\""), UNREADABLE },
        { MESSAGE("\"method\":\" Tools/Call\""), UNREADABLE },
        { CALL("1", "{}"), UNREADABLE },
        { CALL("1", "[\"get\"]"), UNREADABLE },
        { CALL("1", "{\"name\":1}"), UNREADABLE },
        { CALL("1", "{\"name\":\"get\",\"name\":\"drop\"}"), UNREADABLE },
        { CALL("1", GET ",\"params\":" DROP), UNREADABLE },
        { CALL("1", "{\"name\":\"method:ping\"}"), UNREADABLE },
        { CALL("1", "{\"name\":\"get\\u0000drop\"}"), UNREADABLE },
    };
    CHECK_BODIES(PROTOCOL_MCP, AS_JSON, rows);
    check_reading(PROTOCOL_MCP, "POST https://a.test/?method=x", AS_JSON, SLICE(NOTIFICATION), UNREADABLE);
    check_reading(PROTOCOL_MCP, NULL, TYPED("text/plain"), SLICE(NOTIFICATION), OTHER_TYPE);
}

TEST(set_up_is_only_what_keeps_a_session_going)
{
    static const char *const set_up[] = { "method:",
                                          "method:initialize",
                                          "method:server/discover",
                                          "method:ping",
                                          "method:tools/list",
                                          "method:logging/setLevel",
                                          "method:notifications/cancelled",
                                          "method:subscriptions/listen",
                                          "method:tasks/get" };
    static const char *const others[] = { "",
                                          "ping",
                                          "notifications/x",
                                          "method:resources/read",
                                          "method:prompts/get",
                                          "method:pings",
                                          "method:tasks/list" };
    for (size_t i = 0; i < COUNT_OF(set_up); i++)
        CHECK(mcp_is_set_up(slice_of(set_up[i])), set_up[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        CHECK(!mcp_is_set_up(slice_of(others[i])), others[i]);
}

TEST(a_session_request_is_known_by_its_header)
{
    static const struct {
        const char *method, *fields;
        bool expected;
    } rows[] = { { "GET", "Accept: application/json, text/event-stream\r\n", true },
                 { "GET", "Accept: */*\r\n", false },
                 { "DELETE", "Mcp-Session-Id: 1\r\n", true },
                 { "DELETE", "Accept: text/event-stream\r\n", false },
                 { "PUT", "Mcp-Session-Id: 1\r\n", false } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct specimen specimen = specimen_of(NULL, rows[i].fields, SLICE(""));
        CHECK(mcp_is_session_request(&specimen.inspection, slice_of(rows[i].method)) == rows[i].expected,
              rows[i].fields);
        specimen_free(&specimen);
    }
}

TEST(a_refusal_answers_each_id_as_it_was_written)
{
    static const struct body_row rows[] = {
        { CALL("12345678901234567890123", GET), REFUSAL("12345678901234567890123") "\n" },
        { "[" CALL("\"\\u0061\"", GET) "," NOTIFICATION "," CALL("2", GET) "]",
          "[" REFUSAL("\"\\u0061\"") "," REFUSAL("2") "]\n" },
        { NOTIFICATION, "" },
        { MESSAGE("\"id\":1,\"result\":{}"), "" },
        { CALL("1", "{}"), "" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct specimen specimen = specimen_of(NULL, AS_JSON, slice_of(rows[i].body));
        struct buffer names = describe_operations(&specimen.inspection, PROTOCOL_MCP), out = { 0 };
        bool is_written = mcp_write_refusal(&specimen.inspection, SLICE("\"no\""), SLICE("{}"), &out);
        CHECK(is_written == (out.len > 0), rows[i].body);
        check_outcome(&out, rows[i].outcome, rows[i].body);
        buffer_free(&names);
        specimen_free(&specimen);
    }
}

static enum tool_offer offer_get(void *context, struct slice tool)
{
    (void)context;
    return slice_equal(tool, SLICE("get")) ? TOOL_OFFERED : TOOL_HIDDEN;
}

/* The first piece has `first` bytes, and the others `step`. False if the filter fails. */
static bool filter_in_pieces(bool is_event_stream, struct slice text, size_t first, size_t step,
                             struct buffer *out)
{
    struct tool_filter filter = { .offer = offer_get,
                                  .is_event_stream = is_event_stream,
                                  .limit = MESSAGE_LIMIT };
    bool ok = true;
    for (size_t len = first; ok && text.len > 0; len = step) {
        struct slice piece = slice_head(text, len);
        char *copy = exact_copy(piece);
        ok = tool_filter_pass(&filter, (struct slice){ copy, piece.len }, false, out);
        text = slice_from(text, len);
        free(copy);
    }
    ok = ok && tool_filter_pass(&filter, SLICE(""), true, out);
    buffer_free(&filter.pending);
    return ok;
}

/* What the filter writes, which may not depend on where the text is split; or UNREADABLE. */
static struct buffer filter_at_every_split(bool is_event_stream, struct slice text)
{
    struct buffer bytewise = { 0 };
    bool ok = filter_in_pieces(is_event_stream, text, 1, 1, &bytewise);
    for (size_t first = 0; first <= text.len; first++) {
        struct buffer out = { 0 };
        assert_int_equal(filter_in_pieces(is_event_stream, text, first, text.len, &out), ok);
        CHECK_WRITTEN(&out, buffer_string(&bytewise));
    }
    if (!ok) {
        buffer_truncate(&bytewise, 0);
        buffer_add_text(&bytewise, UNREADABLE);
    }
    return bytewise;
}

TEST(tools_are_taken_out_of_json)
{
    static const struct body_row rows[] = {
        { LISTED(DROP "," GET "," DROP "," GET), LISTED(GET "," GET) },
        { LISTED(DROP), LISTED("") },
        { " [" LISTED(DROP) ", " LISTED(GET) "]\n", " [" LISTED("") ", " LISTED(GET) "]\n" },
        { LISTED("{ \"max\": 1e999, \"name\": \"\\u0067et\" }"),
          LISTED("{ \"max\": 1e999, \"name\": \"\\u0067et\" }") },
        { LISTED("1,{},{\"name\":[\"get\"]},{\"name\":\"get\",\"name\":\"drop\"}"), LISTED("") },
        { "{\"result\":{\"t\\u006fols\":[" DROP "]}}", "{\"result\":{\"t\\u006fols\":[]}}" },
        { "{\"result\":{\"content\":{\"tools\":[1]}}}", "{\"result\":{\"content\":{\"tools\":[1]}}}" },
        { "Not found", "Not found" },
        { "", "" },
        { LISTED("{\"name\":\"drop\",\"max\":NaN}"), UNREADABLE },
        { "{\"result\":{\"tools\":[],\"tools\":[" DROP "]}}", UNREADABLE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer out = filter_at_every_split(false, slice_of(rows[i].body));
        check_outcome(&out, rows[i].outcome, rows[i].body);
    }
}

static struct buffer with_line_ends(const char *text, const char *line_end)
{
    struct buffer out = { 0 };
    for (; *text; text++)
        buffer_add(&out, *text == '\n' ? slice_of(line_end) : (struct slice){ text, 1 });
    return out;
}

/* With LF for every line end, and without the empty lines that end no event. */
static struct buffer as_a_client_reads(struct slice stream)
{
    struct buffer out = { 0 };
    for (struct slice byte; stream.len > 0;) {
        if (slice_skip(&stream, SLICE("\r\n")) || slice_skip(&stream, SLICE("\r")) ||
            slice_skip(&stream, SLICE("\n")))
            buffer_add_text(&out, slice_ends_with(buffer_slice(&out), SLICE("\n\n")) ? "" : "\n");
        else if (slice_take(&stream, 1, &byte))
            buffer_add(&out, byte);
    }
    return out;
}

static const char *const line_ends[] = { "\n", "\r", "\r\n" };

static const struct body_row streams[] = {
    { "event: message\nid: 7\ndata: " LISTED(DROP "," GET) "\n\n",
      "event: message\nid: 7\ndata: " LISTED(GET) "\n\n" },
    { "data:" LISTED(DROP) "\nid: 7\n\ndata: 1\n\n", "id: 7\ndata: " LISTED("") "\n\ndata: 1\n\n" },
    { "data: " LISTED("\ndata: " DROP ",\n: wait\ndata: {\"name\":\ndata: \"get\"}") "\n\n",
      ": wait\ndata: " LISTED("{\"name\":\ndata: \"get\"}") "\n\n" },
    { ": ping\ndata: " LISTED(DROP) "\n\n: ping\n\n", ": ping\ndata: " LISTED("") "\n\n: ping\n\n" },
    { "\xef\xbb\xbf"
      "data: " LISTED(DROP) "\n\n",
      "data: " LISTED("") "\n\n" },
    { "data: " LISTED(DROP), "data: " LISTED("") "\n\n" },
    { "data: {\"result\":{\"tools\":[\n\ndata: " DROP "]}}\n\n", UNREADABLE },
};

TEST(tools_are_taken_out_of_events_with_any_line_end)
{
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        for (size_t j = 0; j < COUNT_OF(line_ends); j++) {
            struct buffer stream = with_line_ends(streams[i].body, line_ends[j]);
            struct buffer out = filter_at_every_split(true, buffer_slice(&stream));
            struct buffer read = as_a_client_reads(buffer_slice(&out));
            check_outcome(&read, streams[i].outcome, buffer_string(&stream));
            buffer_free(&out);
            buffer_free(&stream);
        }
    }
}

TEST(other_events_pass_unchanged_and_at_once)
{
    static const char *const rows[] = { ": ping\n", "id: 1\ndata:\n\n",
                                        "data: a\ndata:b\n\n\nretry: 5\n\n: ping\n",
                                        "data:" LISTED(GET) "\n\n" };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t j = 0; j < COUNT_OF(line_ends); j++) {
            struct buffer stream = with_line_ends(rows[i], line_ends[j]);
            struct buffer out = filter_at_every_split(true, buffer_slice(&stream));
            CHECK_WRITTEN(&out, buffer_string(&stream));
            struct tool_filter filter = { .offer = offer_get,
                                          .is_event_stream = true,
                                          .limit = MESSAGE_LIMIT };
            assert_true(tool_filter_pass(&filter, buffer_slice(&stream), false, &out));
            CHECK_WRITTEN(&out, buffer_string(&stream));
            buffer_free(&filter.pending);
            buffer_free(&stream);
        }
    }
}

TEST(the_limit_is_on_one_message_and_not_on_the_stream)
{
    struct buffer many = { 0 }, one = { 0 }, out = { 0 };
    add_repeated(&many, "data: 1\n\n", MESSAGE_LIMIT);
    add_repeated(&one, "data: 1\n", MESSAGE_LIMIT);
    assert_true(filter_in_pieces(true, buffer_slice(&many), many.len, 1, &out));
    CHECK_WRITTEN(&out, buffer_string(&many));
    assert_false(filter_in_pieces(true, buffer_slice(&one), 1, 1, &out));
    assert_false(filter_in_pieces(false, buffer_slice(&one), 1, 1, &out));
    CHECK_WRITTEN(&out, "");
    buffer_free(&many);
    buffer_free(&one);
}

TEST(a_damaged_stream_is_filtered_alike_in_any_pieces)
{
    struct dice dice = { 1 };
    for (size_t i = 0; i < 20 * MUTATIONS; i++) {
        struct buffer text = mutation_of(&dice, slice_of(PICK(&dice, streams).body));
        struct buffer whole = { 0 }, pieces = { 0 };
        bool ok = filter_in_pieces(true, buffer_slice(&text), text.len, 1, &whole);
        CHECK(filter_in_pieces(true, buffer_slice(&text), 1, 1 + roll(&dice, 9), &pieces) == ok,
              buffer_string(&text));
        CHECK(slice_equal(buffer_slice(&whole), buffer_slice(&pieces)), buffer_string(&text));
        buffer_free(&text);
        buffer_free(&whole);
        buffer_free(&pieces);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_gives_its_tools_and_methods),
        cmocka_unit_test(set_up_is_only_what_keeps_a_session_going),
        cmocka_unit_test(a_session_request_is_known_by_its_header),
        cmocka_unit_test(a_refusal_answers_each_id_as_it_was_written),
        cmocka_unit_test(tools_are_taken_out_of_json),
        cmocka_unit_test(tools_are_taken_out_of_events_with_any_line_end),
        cmocka_unit_test(other_events_pass_unchanged_and_at_once),
        cmocka_unit_test(the_limit_is_on_one_message_and_not_on_the_stream),
        cmocka_unit_test(a_damaged_stream_is_filtered_alike_in_any_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
