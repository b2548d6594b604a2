/* Enforces a rule's `max_body` on a body that streams. The decision has done so for the part that was held.
 */
#include "gateway/exchange/exchange_internal.h"

static bool applies(const struct exchange *exchange)
{
    const struct request *request = exchange->request;
    return !exchange->body.is_received || request->is_tunnel || request->wants_websocket;
}

static enum step request_body(struct filter *filter, struct slice bytes)
{
    struct exchange *exchange = filter->exchange;
    const struct rule *rule = exchange->verdict.rule;
    if (rule && exchange->body.bytes_received > rule->limits.max_body)
        return exchange_refuse(exchange, OVER_MAX_BODY);
    return filter_pass_request_body(filter, bytes);
}

DEFINE_FILTER(BODY_LIMIT) = {
    .size = sizeof(struct filter),
    .applies = applies,
    .request_body = request_body,
};
