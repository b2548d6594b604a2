/*
 * How long each step may wait, and what happens then. `waited` is the time since the exchange entered the
 * step or last moved some bytes. Each gives STEP_WAIT while there is time left.
 */
#pragma once

#include "steps.h"

/* For a step that waits for the client or the origin: `idle_timeout` with no progress on either side. */
MUST_USE enum step timeout_of_silence(struct exchange *exchange, millis waited);
/* The same, but it also replies as soon as the rest of the body is no longer worth waiting for. */
MUST_USE enum step timeout_of_discarding(struct exchange *exchange, millis waited);
/* For room to hold the body: `idle_timeout`. */
MUST_USE enum step timeout_of_room(struct exchange *exchange, millis waited);
MUST_USE enum step timeout_of_budget(struct exchange *exchange, millis waited);
/* For DNS: `connect_timeout`. */
MUST_USE enum step timeout_of_lookup(struct exchange *exchange, millis waited);
/* For the control thread and its store: `connect_timeout`. */
MUST_USE enum step timeout_of_store(struct exchange *exchange, millis waited);
/* The same, but a sandbox that does not rely on its marks goes on without them after a moment. */
MUST_USE enum step timeout_of_marking(struct exchange *exchange, millis waited);
/* For the sandbox's other jobs to end: `ask_timeout`. */
MUST_USE enum step timeout_of_briefing(struct exchange *exchange, millis waited);
/* For a person: `ask_timeout`. */
MUST_USE enum step timeout_of_asking(struct exchange *exchange, millis waited);
/* For a key's source or provider: `idle_timeout`. */
MUST_USE enum step timeout_of_fetching(struct exchange *exchange, millis waited);
/* For a turn to dial: `idle_timeout`. The dial itself keeps its own time. */
MUST_USE enum step timeout_of_connecting(struct exchange *exchange, millis waited);
