/* What an MCP server's list should say of a tool, found by supposing a call of it with unknown arguments. */
#include "choose.h"
#include "condition.h"
#include "index.h"

static bool makes_up_result(const struct profile *profile, const struct rule *rule)
{
    enum effect effect = rule && rule->effect ? rule->effect : EFFECT_SUBMIT;
    enum decision action = rule ? rule->action : profile->fallback;
    return decision_stricter(action, profile->for_effect[effect]) == DECISION_MOCK &&
           !(rule && rule->mock.replay);
}

/* A rule that tests the arguments leaves some calls to the rules after it. */
static bool could_be_mocked(const struct profile *profile, const struct request *call,
                            const struct facts *facts)
{
    struct subject subject = { .request = call, .reading = { call->method, call->path, 0 }, .facts = facts };
    struct shortlist shortlist;
    shortlist_find(profile, &call->origin.host, facts->address ? &facts->address->endpoint.ip : NULL,
                   call->path, &shortlist);
    for (size_t i = 0; i < shortlist.count; i++) {
        const struct rule *rule = shortlist_rule(&shortlist, i);
        if (rule->action == DECISION_DENY || rule_match_narrowly(rule, &subject).mismatch)
            continue;
        if (makes_up_result(profile, rule))
            return true;
        if (!rule_condition(rule, &json_condition))
            return false;
    }
    return makes_up_result(profile, NULL);
}

enum tool_offer policy_offer_tool(const struct profile *profile, const struct request *request,
                                  const struct facts *facts, struct slice tool)
{
    struct request call = *request;
    call.method = SLICE("POST");
    call.length = LENGTH_UNKNOWN;
    struct inspection supposed = inspection_start(&call, INT64_MAX);
    struct buffer text = { 0 };
    mcp_suppose_call(&supposed, tool, &text);
    struct facts with_call = *facts;
    with_call.body = &supposed;
    with_call.body_bytes = 0;
    with_call.grant = NULL;

    enum tool_offer offer = TOOL_HIDDEN;
    if (policy_decide(profile, &call, &with_call).decision != DECISION_DENY)
        offer = could_be_mocked(profile, &call, &with_call) ? TOOL_MOCKED : TOOL_OFFERED;
    inspection_free(&supposed);
    buffer_free(&text);
    return offer;
}
