#include "timeouts.h"

#include "exchange_internal.h"

#define MARKING_PATIENCE (SECOND / 4)

static const struct settings *settings_of(const struct exchange *exchange)
{
    return gateway_settings(exchange->gateway);
}

static bool has_side_made_progress(const struct exchange *exchange)
{
    struct downstream *down = exchange->downstream;
    struct upstream *up = exchange->connection.upstream;
    return down->ops->made_progress(down) || (up && up->ops->made_progress(up));
}

static bool is_client_late(const struct exchange *exchange)
{
    bool owes_body = !exchange->body.is_received && !exchange->body.is_stalled;
    bool has_answer =
        exchange->progress.step == STEP_STREAM_ANSWER || exchange->progress.step == STEP_DELIVER;
    return owes_body || has_answer || exchange->response.is_stalled;
}

enum step timeout_of_silence(struct exchange *exchange, millis waited)
{
    const struct settings *settings = settings_of(exchange);
    millis patience = settings->idle_timeout;
    if (caller_is_keygate(exchange->caller))
        patience = settings->connect_timeout + settings->header_timeout;

    /* Nobody reads the answer to an own request until it has ended, so progress does not extend its time. */
    if (exchange->caller->own_request) {
        waited += exchange->progress.since - exchange->started;
    } else if (has_side_made_progress(exchange)) {
        progress_note(exchange);
        waited = 0;
    }
    if (waited < patience)
        return STEP_WAIT;
    if (is_client_late(exchange))
        return exchange_stop(exchange, REFUSE(TIMEOUT, "the client stopped sending or reading"), END_TIMEOUT);
    return exchange_stop(exchange, REFUSE(UPSTREAM_TIMEOUT, "the origin was silent for too long"),
                         END_TIMEOUT);
}

enum step timeout_of_discarding(struct exchange *exchange, millis waited)
{
    return answer_awaits_body(exchange) ? timeout_of_silence(exchange, waited) : STEP_REPLY;
}

enum step timeout_of_room(struct exchange *exchange, millis waited)
{
    return waited < settings_of(exchange)->idle_timeout ? STEP_WAIT
                                                        : exchange_refuse(exchange, TOO_MUCH_HELD);
}

enum step timeout_of_budget(struct exchange *exchange, millis waited)
{
    if (waited < settings_of(exchange)->idle_timeout)
        return STEP_WAIT;
    return exchange_refuse(
        exchange, REFUSE(OVERLOADED, "other calls held all that is left of its budget, or the store failed"));
}

enum step timeout_of_lookup(struct exchange *exchange, millis waited)
{
    if (waited < settings_of(exchange)->connect_timeout)
        return STEP_WAIT;
    return exchange_stop(exchange, REFUSE(DNS_FAILED, "the name server did not answer in time"),
                         END_UPSTREAM_FAILED);
}

enum step timeout_of_store(struct exchange *exchange, millis waited)
{
    struct refusal refusal = REFUSE(STORE_UNAVAILABLE, "the store did not answer in time");
    if (waited < settings_of(exchange)->connect_timeout || !await_give_up(exchange, refusal))
        return STEP_WAIT;
    return exchange_stop(exchange, refusal, END_CUT);
}

enum step timeout_of_marking(struct exchange *exchange, millis waited)
{
    if (waited < MARKING_PATIENCE || clearance_relies_on_marks(exchange))
        return timeout_of_store(exchange, waited);
    await_cancel(exchange);
    return STEP_DECIDE;
}

enum step timeout_of_briefing(struct exchange *exchange, millis waited)
{
    if (waited < settings_of(exchange)->ask_timeout)
        return STEP_WAIT;
    return exchange_refuse(exchange,
                           REFUSE(TOO_MANY_WAITING, "this sandbox has too many large requests for a person"));
}

enum step timeout_of_asking(struct exchange *exchange, millis waited)
{
    struct refusal refusal = REFUSE(APPROVAL_TIMEOUT, "no one approved it in time");
    if (waited < settings_of(exchange)->ask_timeout || !await_give_up(exchange, refusal))
        return STEP_WAIT;
    return exchange_stop(exchange, refusal, END_TIMEOUT);
}

enum step timeout_of_fetching(struct exchange *exchange, millis waited)
{
    if (waited < settings_of(exchange)->idle_timeout)
        return STEP_WAIT;
    return exchange_stop(exchange, UNAVAILABLE, END_TIMEOUT);
}

enum step timeout_of_connecting(struct exchange *exchange, millis waited)
{
    if (waited < settings_of(exchange)->idle_timeout || exchange->connection.dial)
        return STEP_WAIT;
    return exchange_stop(exchange, REFUSE(OVERLOADED, "it waited too long for a connection to the origin"),
                         END_TIMEOUT);
}

void exchanges_tick(struct gateway *gateway, millis now)
{
    LIST_EACH(link, &gateway->exchanges) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        enum step next = step_check_timeout(exchange, now);
        if (next == STEP_WAIT && exchange->progress.step == STEP_RELAY)
            next = filters_tick(exchange, now);
        if (next != STEP_WAIT)
            exchange_go(exchange, next);
    }
}
