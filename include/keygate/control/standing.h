/* Who a client is, and whether it and its credentials may be used right now. Any thread may ask. */
#pragma once

#include "keygate/control/state.h"

/* The sandbox that a client is, or NULL. `login` is NAME:TOKEN, or empty. An ended sandbox is still known. */
struct sandbox *standing_identify(const struct state *state, struct slice login, const struct ip *peer,
                                  millis now);

/* The sandbox whose present remote run has this login, or NULL. */
struct sandbox *standing_identify_run(const struct state *state, struct slice login);
/* Whether it is a remote run's, and would be live if its lease had not run out. */
bool sandbox_awaits_renewal(const struct sandbox *sandbox, millis now);
/* Whether it is live, or its laptop can revive it. */
bool sandbox_is_live_or_revivable(const struct sandbox *sandbox, millis now);

/* The max_connections of the sandbox's profile. */
unsigned sandbox_connection_limit(const struct state *state, const struct sandbox *sandbox);
bool sandbox_is_live(const struct sandbox *sandbox, millis now);
/* Whether it is a live run on another node. A run works only through the node that it was started on. */
bool sandbox_runs_elsewhere(const struct sandbox *sandbox, millis now);
/* Why the sandbox may make no request now, or no refusal if it may. */
MUST_USE struct refusal standing_of_sandbox(const struct state *state, const struct sandbox *sandbox,
                                            millis now);

/* Why the sandbox's queued requests may not be sent, or no refusal. They outlive it unless it is revoked. */
MUST_USE struct refusal standing_of_drafts(const struct state *state, const struct sandbox *sandbox);

/* Whether the credential was revoked while the sandbox existed, or taken from it. */
bool sandbox_has_lost(const struct state *state, const struct sandbox *sandbox, const char *credential);
/* Whether the secret has no key because the policy no longer names its source. */
bool secret_is_missing(const struct stored_secret *secret);
/* Whether the secret was stored for a type of credential that the policy no longer gives it. */
bool secret_is_mistyped(const struct stored_secret *secret);
/*
 * Why the sandbox may not use the credential now, or no refusal. In that case `*secret` has a key or a
 * fetcher, or its keys are captured.
 */
MUST_USE struct refusal standing_of_credential(const struct state *state, const struct sandbox *sandbox,
                                               const char *credential, millis now,
                                               struct stored_secret **secret);

/*
 * As standing_of_credential(), for a request that has yet to start. It also refuses if the fetcher cannot get
 * a key.
 */
MUST_USE struct refusal standing_of_new_use(const struct state *state, const struct sandbox *sandbox,
                                            const char *credential, millis now);

/* What swap_plan() needs for this request. If `sandbox` is NULL, the caller must set `identity`. */
struct swap_input swap_input_for(const struct state *state, const struct sandbox *sandbox,
                                 const struct request *request, struct slice body, struct verdict *verdict);
/* Whether the request's placeholders are in order and their keys usable. With no sandbox there are no
 * placeholders, so any key in the request is foreign. */
MUST_USE struct refusal standing_of_swap(const struct state *state, const struct sandbox *sandbox,
                                         const struct request *request, struct slice body,
                                         struct verdict *verdict, millis now);

/* What the policy needs to know about sending to `endpoint` for `origin`. */
struct candidate standing_of_address(const struct state *state, const struct origin *origin,
                                     const struct endpoint *endpoint);

/* "active", "paused", "expired" or "revoked"; or, for a run's sandbox, "ended". */
const char *sandbox_state_name(const struct state *state, const struct sandbox *sandbox, millis now);
/* "active", "paused", "expired", "revoked" or "unavailable". */
const char *secret_state_name(const struct state *state, const struct stored_secret *secret, millis now);

/* See ports_destination(). */
uint16_t sandbox_run_port(const struct sandbox *sandbox, const struct origin *origin);
