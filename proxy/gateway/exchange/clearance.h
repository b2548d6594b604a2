/* What must be durable before a request is charged: the marks that it earns, and its use of a grant. */
#pragma once

#include "steps.h"

struct clearance {
    const struct grant *grant; /* the one that it has taken, or NULL */
    unsigned marks_posted;     /* those that it has asked the control thread to store */
    bool predates_trifecta;    /* it was whole before its own marks completed the trifecta */
};

MUST_USE enum step step_mark(struct exchange *exchange);
MUST_USE enum step after_marking(struct exchange *exchange, struct control_task *done);
MUST_USE enum step step_spend_grant(struct exchange *exchange);
MUST_USE enum step after_spending(struct exchange *exchange, struct control_task *done);

/* Whether its profile guards against the trifecta, so that it may not go on until its marks are stored. */
bool clearance_relies_on_marks(const struct exchange *exchange);
/* Whether its marks would give the sandbox both of them for the first time. */
bool clearance_completes_trifecta(const struct exchange *exchange);
void clearance_drop_grant(struct exchange *exchange);
