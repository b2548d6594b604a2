#include "decide.h"

#include "exchange_internal.h"
#include "gateway/filter/request_scan.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/git.h"
#include "keygate/inspect/method_field.h"
#include "keygate/inspect/operations.h"
#include "keygate/os/clock.h"

enum { SMALL_BODY_MAX = 64 * 1024 };

bool decide_may_send(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    if (verdict->is_internal || caller_is_keygate(exchange->caller))
        return false;
    return decision_forwards(verdict->decision) || decision_needs_person(verdict->decision);
}

/* Every push's refs are read, whatever the rules ask: for the log, and so that git can be told of a refusal.
 */
static bool awaits_refs(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    struct slice names;
    if (request->length == 0 || request->refusal.code || !git_path_is_push(request->path))
        return false;
    return inspection_operations(&exchange->body.inspection, PROTOCOL_GIT, &names).kind == OBSTACLE_UNSEEN;
}

/* Only a request that is whole before it completes the trifecta is spared by it. A gRPC stream may never be.
 */
static bool must_predate_trifecta(const struct exchange *exchange)
{
    return exchange->verdict.is_guarded && clearance_completes_trifecta(exchange) &&
           !fields_say_grpc(exchange->request->fields);
}

/*
 * An override in a body that is held is judged like one in a header. In one that streams, it comes too late
 * to change the decision.
 */
static bool may_override_method(const struct exchange *exchange)
{
    int64_t length = exchange->request->length;
    bool is_cheap_to_hold = exchange->caller->own_request || (length > 0 && length <= SMALL_BODY_MAX);
    return is_cheap_to_hold && method_field_may_be_in(exchange->request);
}

/* Whether a body that fits within max_inspect is better held, though it could be streamed. */
static bool is_better_held(const struct exchange *exchange)
{
    if (must_predate_trifecta(exchange))
        return true;
    return decide_may_send(exchange) &&
           (request_scan_prefers_held(exchange) || may_override_method(exchange));
}

/* Whether more of the body must be held. Sets `*refusal` if it must, but is too large for that. */
static bool needs_more_body(struct exchange *exchange, struct refusal *refusal)
{
    uint64_t limit = gateway_settings(exchange->gateway)->max_inspect;
    size_t len = exchange->body.held.len;
    bool is_too_large = len > limit || exchange->request->length > (int64_t)limit;
    bool for_person = decision_needs_person(exchange->verdict.decision);
    bool for_key = decide_may_send(exchange) && plan_needs_body(exchange);
    bool for_refs = awaits_refs(exchange);
    inspection_rest(&exchange->body.inspection);

    if (is_too_large && ((for_key && len > 0) || (for_person && !for_refs))) {
        *refusal = for_person ? TOO_LARGE_TO_SHOW : BODY_TOO_LARGE;
        return true;
    }
    if (exchange->body.is_received)
        return false;
    if (for_key || for_refs || for_person || exchange->verdict.needs)
        return true;
    if (decide_may_send(exchange) && request_scan_awaits_body(exchange))
        return true;
    return !is_too_large && is_better_held(exchange);
}

static enum step refuse_for_size(struct exchange *exchange, struct refusal refusal)
{
    judge_overrule(exchange, refusal);
    explanation_make(exchange);
    return exchange_refuse(exchange, refusal);
}

static enum step refuse_by_verdict(struct exchange *exchange)
{
    if (!exchange->plan.is_made && !exchange->request->refusal.code && !caller_is_keygate(exchange->caller))
        plan_note_placeholders(exchange);
    explanation_make(exchange);
    return exchange_refuse(exchange, exchange->verdict.refusal);
}

static void judge_with_route(struct exchange *exchange, struct route *passing)
{
    if (exchange->destination.route.count > 0)
        judge_route(exchange, passing, clock_wall());
    else
        judge(exchange, NULL, clock_wall());
}

enum { HURRIED_BODY_MAX = 3 * 1024 * 1024 }; /* takes a few hundredths of a second if it is all escapes */

/*
 * Most large bodies are plain JSON with long strings, such as a call to a model, and take less time to judge
 * than a job takes to start. False if this one needs a job after all. Explaining a refusal does, too.
 */
static bool judge_in_a_hurry(struct exchange *exchange, struct route *passing)
{
    const struct request *request = exchange->request;
    if (exchange->body.held.len > HURRIED_BODY_MAX ||
        coding_of(request->fields, SLICE("content-encoding")) != CODING_IDENTITY ||
        git_path_is_push(request->path))
        return false;
    inspection_hurry(&exchange->body.inspection);
    judge_with_route(exchange, passing);
    return inspection_stop_hurrying(&exchange->body.inspection) &&
           exchange->verdict.decision != DECISION_DENY;
}

enum step step_decide(struct exchange *exchange)
{
    struct route passing = { .count = 0 };
    if (exchange->is_read_ahead || !body_is_costly(exchange) || caller_is_keygate(exchange->caller))
        judge_with_route(exchange, &passing);
    else if (!judge_in_a_hurry(exchange, &passing))
        return STEP_READ_AHEAD;

    struct refusal too_large = NO_REFUSAL;
    if (!exchange->verdict.is_internal && needs_more_body(exchange, &too_large))
        return too_large.code ? refuse_for_size(exchange, too_large) : STEP_HOLD_BODY;
    /* A small compressed body can leave long lists of names behind. */
    if (!allowance_keep(exchange, inspection_kept_bytes(&exchange->body.inspection), 0))
        return exchange_refuse(exchange, TOO_MUCH_HELD);
    if (exchange->verdict.decision == DECISION_DENY)
        return refuse_by_verdict(exchange);
    destination_narrow(exchange, &passing);
    return STEP_PLAN;
}

enum step step_scan(struct exchange *exchange)
{
    enum step next = decide_may_send(exchange) ? filters_check_request(exchange) : STEP_WAIT;
    return next != STEP_WAIT || filters_are_paused(exchange, FOR_REQUEST) ? next : STEP_ACT;
}

enum step step_act(struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    if (verdict->is_internal)
        return STEP_LOG;
    if (decision_needs_person(verdict->decision))
        return STEP_REFER;
    if (decision_forwards(verdict->decision) && exchange->destination.route.count == 0)
        return STEP_RESOLVE;
    return STEP_MARK;
}
