/* Putting an exchange's questions to the policy and the state, with what is known at that moment. */
#pragma once

#include "steps.h"

/* Its sandbox's profile. NULL if it has no sandbox, or a reload has removed the profile. */
const struct profile *judge_profile(const struct exchange *exchange);
/* Why its sandbox may send nothing now, if that is so: it is revoked, expired or paused. */
MUST_USE struct refusal judge_standing(const struct exchange *exchange, millis now);
/*
 * Why it may not use the keys of its plan, if that is so: one is revoked, expired, paused or no longer
 * permitted. Otherwise it fills in their `secrets`, unless that is NULL.
 */
MUST_USE struct refusal judge_credentials(struct exchange *exchange, millis now,
                                          struct stored_secret *secrets[]);
/* Whether its verdict may no longer hold, though the policy is the same. */
bool judge_is_overtaken(const struct exchange *exchange, millis now);
/* For a tunnel to a port that the run forwards or publishes, its port on the loopback. Otherwise 0. */
uint16_t judge_run_port(const struct exchange *exchange);

/* What the policy is told. If `endpoint` has a port, that goes into `*candidate`, which must outlive the
 * facts. */
struct facts judge_facts(struct exchange *exchange, const struct endpoint *endpoint, millis now,
                         struct candidate *candidate);

/* Decides the request, and makes that its verdict. `endpoint` may be NULL, or have no port. */
void judge(struct exchange *exchange, const struct endpoint *endpoint, millis now);
/* The same at each address of its route. The verdict is that of the first to pass or, if none does, the
 * first. */
void judge_route(struct exchange *exchange, struct route *passing, millis now);
/* Decides again a request that is being sent, whose body has turned out to override its method. */
MUST_USE struct refusal judge_late_override(struct exchange *exchange, millis now);
/* Turns its verdict into a refusal, for a reason that the policy did not see. */
void judge_overrule(struct exchange *exchange, struct refusal refusal);
