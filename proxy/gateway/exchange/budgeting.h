/* Holding a model call to its budgets. The usage filter says what the call cost. */
#pragma once

#include "steps.h"

#include "keygate/control/spending.h"
#include "keygate/inspect/model_call.h"
#include "keygate/policy/price.h"

/* A call that has been admitted, and is not yet charged. */
struct open_call {
    struct model_call call;
    struct price price; /* of the model that it asked for; zeroed if that has none */
    bool has_price;
    millis started; /* on the steady clock */
    struct reservation reservation;
    struct open_call *next; /* a later one on the same WebSocket */
};

struct budgeting {
    struct open_call *open;  /* the oldest, or NULL */
    struct buffer exhausted; /* sentences on the budget that refused it */
};

MUST_USE enum step step_reserve_budget(struct exchange *exchange);
MUST_USE enum step after_budget_changed(struct exchange *exchange, struct control_task *done);

/*
 * Opens a call, if any budget applies. Sets `*must_wait` if it is to be asked again once the
 * worker is woken. With NULL for that, the call goes unless a budget is spent.
 */
MUST_USE struct refusal budgeting_open(struct exchange *exchange, const struct model_call *call,
                                       bool *must_wait);
/* Closes the oldest open call, if any, and charges its budgets. */
void budgeting_charge(struct exchange *exchange, uint64_t tokens, uint64_t cost);
/* Charges for usage that no open call stands for. */
void budgeting_charge_unasked(struct exchange *exchange, uint64_t tokens, uint64_t cost);
/* Whether any budget applies to the exchange. */
bool budgeting_applies(const struct exchange *exchange);
void budgeting_free(struct exchange *exchange);
