/* Answering in an origin's place. The request is read to its end, and goes nowhere. */
#include "answer_parts.h"
#include "gateway/filter/recording.h"
#include "gateway/redact.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/mcp.h"
#include "keygate/policy/replay.h"

enum step step_mock(struct exchange *exchange)
{
    exchange->is_mocked = true;
    recording_start(exchange, true);
    body_drop_held(exchange);
    return STEP_LOG;
}

/* Each request gets its recorded responses in order, and then the last one again. */
static struct refusal write_replay(struct exchange *exchange, const struct rule *rule, struct answer *answer)
{
    struct buffer request = { 0 };
    buffer_printf(&request, "%.*s ", SLICE_ARG(exchange->request->method));
    redact_url(exchange->caller, exchange->request, &request);
    struct replay found = replay_find(rule->mock.replay, buffer_string(&request));
    buffer_free(&request);
    if (found.count == 0)
        return REFUSE(NOT_RECORDED, "the recording that answers for this origin has no such request");

    uint64_t given = meters_count_replay(exchange->gateway->state->meters, exchange->sandbox->record.id,
                                         rule->name, (size_t)(found.items - rule->mock.replay->items));
    const struct replay_entry *entry = &found.items[size_min(given, found.count - 1)];
    if (entry->is_cut)
        return REFUSE(NOT_RECORDED, "the recording has only a part of its response");
    answer->status = entry->status;
    answer->borrowed = entry->body;
    for (size_t i = 0; i < entry->fields.count; i++)
        answer->fields[answer->field_count++] = entry->fields.items[i];
    return NO_REFUSAL;
}

/* git, MCP and gRPC would take an empty answer for a failure. */
static void write_success(const struct exchange *exchange, struct answer *answer)
{
    if (git_write_report(&exchange->body.inspection, SLICE(""),
                         SLICE("keygate: this push was mocked, and went nowhere"), &answer->body)) {
        answer->type = "application/x-git-receive-pack-result";
    } else if (mcp_write_result(&exchange->body.inspection,
                                SLICE("keygate mocked this call; nothing was done."), &answer->body)) {
        answer->type = "application/json";
    } else if (fields_say_grpc(exchange->request->fields)) {
        static struct field success = { { "grpc-status", 11 }, { "0", 1 } };
        answer->type = "application/grpc";
        answer->trailers = (struct fields){ &success, 1 };
        buffer_add(&answer->body, SLICE("\0\0\0\0\0")); /* one empty message */
    }
}

/* A fixed body cannot hold the id of the call, so it is the tool's result, unless it is a whole message. */
static bool write_tool_result(const struct exchange *exchange, struct mock mock, struct answer *answer)
{
    const struct inspection *call = &exchange->body.inspection;
    bool is_message = slice_find(mock.body, SLICE("\"jsonrpc\"")) < mock.body.len;
    return mock.status == 0 && call->mcp.calls > 0 && !is_message &&
           mcp_write_result(call, mock.body, &answer->body);
}

struct refusal mock_write(struct exchange *exchange, struct answer *answer)
{
    const struct rule *rule = exchange->verdict.rule;
    struct mock mock = rule ? rule->mock : (struct mock){ 0 };
    struct refusal refusal = NO_REFUSAL;
    struct slice root;
    if (exchange->verdict.decision != DECISION_MOCK)
        return POLICY_CHANGED;
    if (mock.replay) {
        refusal = write_replay(exchange, rule, answer);
    } else if (mock.status == 0 && !mock.body.ptr) {
        write_success(exchange, answer);
    } else if (write_tool_result(exchange, mock, answer)) {
        answer->type = "application/json";
    } else {
        answer->status = mock.status ? mock.status : 200;
        answer->borrowed = mock.body;
        answer->type = mock.body.len == 0             ? NULL
                       : json_check(mock.body, &root) ? "application/json"
                                                      : "text/plain; charset=utf-8";
    }
    if (!refusal.code)
        answer_add_field(answer, "Keygate-Mock", SLICE("true"));
    return refusal;
}
