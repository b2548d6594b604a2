/* Swaps placeholders in a WebSocket's messages, and refuses foreign keys there, for `message:` places. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/os/clock.h"

static bool applies(const struct exchange *exchange)
{
    return exchange->request->wants_websocket &&
           credentials_use_messages(exchange_credentials(exchange), &exchange->request->origin);
}

static enum step request_message(struct filter *filter, struct buffer *message)
{
    if (filter_message_is_control(filter))
        return STEP_WAIT; /* any server echoes these, and some cut them short, which scrubbing would miss */
    struct exchange *exchange = filter->exchange;
    struct verdict verdict = exchange->verdict;
    struct swap_input input = swap_input_for(exchange->gateway->state, exchange->sandbox, exchange->request,
                                             buffer_slice(message), &verdict);
    struct swap swap = { 0 };
    struct refusal refusal;
    if (!HAD_MEMORY_FOR(refusal = swap_plan_message(&input, &swap)))
        refusal = OUT_OF_MEMORY;
    if (!refusal.code && swap.count > 0)
        refusal = keys_put_in_message(exchange, clock_wall(), &swap, message);
    swap_free(&swap);
    return refusal.code ? exchange_refuse(exchange, refusal) : STEP_WAIT;
}

DEFINE_FILTER(MESSAGE_KEYS) = {
    .size = sizeof(struct filter),
    .applies = applies,
    .request_message = request_message,
};
