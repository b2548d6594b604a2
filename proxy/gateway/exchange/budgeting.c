#include "budgeting.h"

#include "exchange_internal.h"

#include "keygate/os/clock.h"
#include "keygate/policy/estimate.h"

#include <stdlib.h>

/* So that the sum of any number of reservations fits. */
#define RESERVATION_MAX ((uint64_t)100000 * DOLLAR)

enum { OPEN_CALLS_MAX = 16 };

static void list_claims(const struct exchange *exchange, struct claims *claims)
{
    const struct swap *swap = &exchange->plan.swap;
    claims_start(claims, exchange->sandbox, judge_profile(exchange));
    for (size_t i = 0; i < swap->count; i++) {
        const struct credential *credential =
            policy_credential(exchange->gateway->state->policy, swap->credentials[i]);
        if (credential)
            claims_add(claims, exchange->sandbox, credential);
    }
}

bool budgeting_applies(const struct exchange *exchange)
{
    struct claims claims;
    list_claims(exchange, &claims);
    return claims.count > 0;
}

static struct refusal check_countable(const struct claims *claims, const struct open_call *open)
{
    if (open->call.uncountable)
        return REFUSE(UNCOUNTABLE_CALL, open->call.uncountable);
    if (!open->call.model[0])
        return REFUSE(UNCOUNTABLE_CALL, "it names no model, so its cost cannot be known");
    for (size_t i = 0; i < claims->count; i++) {
        if (claims->items[i].budget.unit == UNIT_MONEY && !open->has_price)
            return REFUSE(NO_PRICE, "it is under a budget in money, and its model has no price");
        if (claims->items[i].budget.unit == UNIT_MONEY && open->call.is_surcharged)
            return REFUSE(NO_PRICE, "it asks for a faster tier or for other models, which have no price");
    }
    return NO_REFUSAL;
}

static struct refusal refuse_as_exhausted(struct exchange *exchange, const struct claim *claim)
{
    struct buffer *text = &exchange->budgeting.exhausted;
    millis renewal = budget_renewal(&claim->budget, clock_wall());
    buffer_truncate(text, 0);
    buffer_add_text(text, "That is ");
    claim_describe(claim, text);
    if (renewal == NEVER)
        buffer_add_text(text, ", which does not renew.");
    else
        buffer_printf(text, ", which renews at %s.", time_format(renewal).text);
    if (!claim->credential)
        buffer_printf(text, " The operator can raise it with `keygate sandbox budget %s AMOUNT`.",
                      claim->sandbox->record.name);
    return claim_refusal(claim);
}

static struct refusal reserve(struct exchange *exchange, const struct claims *claims, struct open_call *open,
                              bool *must_wait)
{
    struct token_usage most = estimate_most(&open->call, &open->price);
    size_t exhausted;
    open->reservation.amounts[UNIT_TOKENS] = size_min(most.input + most.output, RESERVATION_MAX);
    open->reservation.amounts[UNIT_MONEY] = size_min(price_cost(&open->price, &most), RESERVATION_MAX);
    /* An answer closes the oldest call, whichever it is to, so none may hold less than one before it. */
    for (const struct open_call *earlier = exchange->budgeting.open; earlier; earlier = earlier->next) {
        for (size_t unit = 0; unit < BUDGET_UNITS; unit++)
            open->reservation.amounts[unit] =
                size_max(open->reservation.amounts[unit], earlier->reservation.amounts[unit]);
    }
    enum admission admission = spending_reserve(exchange->gateway->state->spending, claims, !must_wait,
                                                &open->reservation, &exhausted);
    if (admission == ADMISSION_EXHAUSTED)
        return refuse_as_exhausted(exchange, &claims->items[exhausted]);
    /* It could wait for ever behind a call of its own that has failed. */
    if (admission == ADMISSION_LATER && exchange->budgeting.open)
        return REFUSE(OVERLOADED, "its budget has no room for another call until those on this socket end");
    if (must_wait)
        *must_wait = admission == ADMISSION_LATER;
    return admission == ADMISSION_NO_MEMORY ? OUT_OF_MEMORY : NO_REFUSAL;
}

struct refusal budgeting_open(struct exchange *exchange, const struct model_call *call, bool *must_wait)
{
    struct claims claims;
    list_claims(exchange, &claims);
    if (claims.count == 0)
        return NO_REFUSAL;
    struct open_call **last = &exchange->budgeting.open;
    for (size_t count = 1; *last; last = &(*last)->next) {
        if (++count > OPEN_CALLS_MAX)
            return REFUSE(OVERLOADED, "too many calls on this socket have had no answer");
    }
    struct open_call *open = malloc(sizeof *open);
    if (!open)
        return OUT_OF_MEMORY;
    const struct price *price = policy_price(exchange->gateway->state->policy, call->model);
    *open = (struct open_call){ .call = *call, .has_price = price != NULL, .started = clock_steady() };
    if (price)
        open->price = *price;
    struct refusal refusal = check_countable(&claims, open);
    if (!refusal.code)
        refusal = reserve(exchange, &claims, open, must_wait);
    if (open->reservation.count > 0)
        *last = open;
    else
        free(open);
    return refusal;
}

void budgeting_charge(struct exchange *exchange, uint64_t tokens, uint64_t cost)
{
    struct open_call *open = exchange->budgeting.open;
    if (!open)
        return;
    spending_settle(exchange->gateway->state->spending, &open->reservation,
                    (const uint64_t[BUDGET_UNITS]){ [UNIT_TOKENS] = tokens, [UNIT_MONEY] = cost });
    exchange->budgeting.open = open->next;
    free(open);
}

void budgeting_charge_unasked(struct exchange *exchange, uint64_t tokens, uint64_t cost)
{
    struct claims claims;
    list_claims(exchange, &claims);
    spending_charge(exchange->gateway->state->spending, &claims,
                    (const uint64_t[BUDGET_UNITS]){ [UNIT_TOKENS] = tokens, [UNIT_MONEY] = cost });
}

/* A WebSocket whose URL names a model can be answered unasked. Any other is held to its budgets message by
 * message. */
static struct refusal open_for_request(struct exchange *exchange, bool *must_wait)
{
    const struct model_call *call = &exchange->body.inspection.model_call;
    if (!exchange->verdict.is_model_call || !call->is_read || exchange->budgeting.open)
        return NO_REFUSAL;
    if (exchange->request->wants_websocket && !call->model[0] && !call->uncountable)
        return NO_REFUSAL;
    return budgeting_open(exchange, call, must_wait);
}

enum step step_reserve_budget(struct exchange *exchange)
{
    bool must_wait = false;
    struct refusal refusal = open_for_request(exchange, &must_wait);
    if (refusal.code)
        return exchange_refuse(exchange, refusal);
    return must_wait ? await_store(exchange) : STEP_SPEND_GRANT;
}

enum step after_budget_changed(struct exchange *exchange, struct control_task *done)
{
    (void)done;
    enum step next = step_reserve_budget(exchange);
    return next == STEP_SPEND_GRANT ? STEP_DECIDE : next;
}

void budgeting_free(struct exchange *exchange)
{
    while (exchange->budgeting.open)
        budgeting_charge(exchange, 0, 0);
    buffer_free(&exchange->budgeting.exhausted);
}
