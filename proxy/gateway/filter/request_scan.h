/*
 * Reads a request on its way out: for a stored key that the agent has found, for a secret of a known shape,
 * and for a field that overrides the method. Of a body that streams, the piece that completes one is never
 * sent. What follows the prefix of a shape is held back too, until it has proved to be no secret.
 */
#pragma once

#include "filter.h"

#include "keygate/policy/secrets.h"

/* Whether what is found could be masked or asked about, but only in a body that is held whole. */
bool request_scan_prefers_held(const struct exchange *exchange);
/* Whether the held part of the body ends in what may be the start of a secret. */
bool request_scan_awaits_body(const struct exchange *exchange);
/* Whether it has found a secret under `secrets = ask`. */
bool request_scan_needs_person(const struct exchange *exchange);
/* The secret that it has found by its shape, or NULL. */
const struct found_secret *request_scan_secret(const struct exchange *exchange);
