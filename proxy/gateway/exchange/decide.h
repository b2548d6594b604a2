/* The steps that decide a request, again whenever more is known about it, until nothing is missing. */
#pragma once

#include "steps.h"

MUST_USE enum step step_decide(struct exchange *exchange);
MUST_USE enum step step_scan(struct exchange *exchange);
MUST_USE enum step step_act(struct exchange *exchange);

/* Whether the request is a sandbox's and may go to an origin, now or once a person has approved it. */
bool decide_may_send(const struct exchange *exchange);

/* read_ahead.c */
MUST_USE enum step step_read_ahead(struct exchange *exchange);
/* Notes that the rules must read the body again, because it, the request or the policy has changed. */
void read_ahead_forget(struct exchange *exchange);
