/* Counting an allowed request against its rates and uses, and a denied one towards quarantine. */
#pragma once

#include "steps.h"

#include "keygate/control/meters.h"

struct charge {
    bool is_done;         /* it is about to be sent, so it is too late to ask, queue or mock it */
    char rule[NAME_SIZE]; /* the one whose limits it was counted against, or "" */
    struct receipt receipt;
};

MUST_USE enum step step_charge(struct exchange *exchange);
MUST_USE enum step after_storing_use(struct exchange *exchange, struct control_task *done);

/* Whether its limits have room now. Nothing is counted. */
MUST_USE struct refusal charge_quote(struct exchange *exchange);
/* Whether the rule that decides now is the one that was charged. */
MUST_USE struct refusal charge_check(const struct exchange *exchange);
/* Gives back the use of a request that was never sent. */
void charge_refund(struct exchange *exchange);
/* Counts its refusal towards the profile's `quarantine`, if that is an offence. */
void charge_count_denial(struct exchange *exchange);
void charge_free(struct exchange *exchange);
