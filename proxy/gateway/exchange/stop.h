/* Ending an exchange early: for a refusal, a failure, a timeout, or a client that has gone. */
#pragma once

#include "steps.h"

struct outcome {
    struct refusal refusal; /* none unless it has been stopped */
    enum end end;           /* for the `response` line */
};

/* Notes why the exchange must stop, and gives STEP_STOP for the caller to return. */
MUST_USE enum step exchange_stop(struct exchange *exchange, struct refusal refusal, enum end end);
/* The same with END_CUT, for when keygate itself ends it. */
MUST_USE enum step exchange_refuse(struct exchange *exchange, struct refusal refusal);

MUST_USE enum step step_stop(struct exchange *exchange);

/*
 * Cancels everything that is under way towards the origin: a lookup, a wait, a job, a dial, the request
 * itself. Bytes that have not been sent to it are discarded.
 */
void exchange_leave_origin(struct exchange *exchange);
