/* Who a client is, and whether it and its credentials may be used right now. Any thread may ask. */
#pragma once

#include "keygate/control/state.h"

/* The sandbox that a client is, or NULL. `login` is NAME:TOKEN, or empty. An ended sandbox is still known. */
struct sandbox *standing_identify(const struct state *state, struct slice login, const struct ip *peer,
                                  millis now);

/* Its profile's max_connections. */
unsigned sandbox_connection_limit(const struct state *state, const struct sandbox *sandbox);
bool sandbox_is_live(const struct sandbox *sandbox, millis now);
/* A run works only through the node that it was started on. */
bool sandbox_runs_elsewhere(const struct sandbox *sandbox, millis now);
MUST_USE struct refusal standing_of_sandbox(const struct state *state, const struct sandbox *sandbox,
                                            millis now);

/* The same for its queued requests, which outlive it unless it is revoked. */
MUST_USE struct refusal standing_of_drafts(const struct state *state, const struct sandbox *sandbox);

/* Whether the credential was revoked while the sandbox existed, or taken from it. */
bool sandbox_has_lost(const struct state *state, const struct sandbox *sandbox, const char *credential);
/* Whether the policy has dropped its source; and whether it has dropped the type that its key was stored for.
 */
bool secret_is_missing(const struct stored_secret *secret);
bool secret_is_mistyped(const struct stored_secret *secret);
/* On success, `*secret` has a key or a fetcher, or its keys are captured. */
MUST_USE struct refusal standing_of_credential(const struct state *state, const struct sandbox *sandbox,
                                               const char *credential, millis now,
                                               struct stored_secret **secret);

/* The same for a request that is yet to start, which a fetcher that has run dry would stop too. */
MUST_USE struct refusal standing_of_new_use(const struct state *state, const struct sandbox *sandbox,
                                            const char *credential, millis now);

/* With no sandbox the caller sets `identity`. */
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

/* "active", "paused", "expired" or "revoked"; or, for a run's sandbox, "ended"; or, for a secret,
 * "unavailable". */
const char *sandbox_state_name(const struct state *state, const struct sandbox *sandbox, millis now);
const char *secret_state_name(const struct state *state, const struct stored_secret *secret, millis now);

/* See ports_destination(). */
uint16_t sandbox_run_port(const struct sandbox *sandbox, const struct origin *origin);
