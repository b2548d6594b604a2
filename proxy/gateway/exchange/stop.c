#include "stop.h"

#include "body_job.h"
#include "gateway/filter/recording.h"

enum step exchange_stop(struct exchange *exchange, struct refusal refusal, enum end end)
{
    INVARIANT(refusal.code);
    exchange->outcome = (struct outcome){ refusal, end };
    return STEP_STOP;
}

enum step exchange_refuse(struct exchange *exchange, struct refusal refusal)
{
    return exchange_stop(exchange, refusal, END_CUT);
}

void exchange_leave_origin(struct exchange *exchange)
{
    destination_cancel_lookup(exchange);
    await_cancel(exchange);
    body_job_abandon(exchange);
    filters_cancel_pauses(exchange);
    if (!exchange->sending.has_reached_origin)
        charge_refund(exchange);
    connection_drop(exchange, refusal_has(exchange->outcome.refusal.code, DISCARDS_KEY));
    body_drop_held(exchange);
}

enum step step_stop(struct exchange *exchange)
{
    const struct outcome *outcome = &exchange->outcome;
    if (!exchange->log.has_request_line && !explanation_is_noise(exchange))
        recording_start(exchange, outcome->end == END_CUT);
    exchange_leave_origin(exchange);

    if (exchange->response.status != 0)
        return STEP_ABORT;
    if (exchange->log.omits_refusal)
        return STEP_REPLY;
    if (exchange->log.has_request_line)
        return log_is_being_written(exchange) ? STEP_LOG : STEP_REPLY;
    /* A request whose host does not resolve was still allowed, and is logged so. */
    if (outcome->end != END_UPSTREAM_FAILED)
        judge_overrule(exchange, outcome->refusal);
    return STEP_LOG;
}

void exchange_request_malformed(struct exchange *exchange, struct refusal refusal)
{
    exchange_go(exchange, exchange_refuse(exchange, refusal));
}

void exchange_downstream_gone(struct exchange *exchange, enum end end)
{
    if (!exchange->outcome.refusal.code)
        exchange->outcome.end = end;
    exchange_go(exchange, STEP_CLOSE);
}
