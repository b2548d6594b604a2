/*
 * Reads a request on its way out, for a stored key that the agent has found and for a field that overrides
 * the method. A body that streams is not held back for that: the piece that completes either is never sent.
 */
#pragma once

#include "filter.h"

/*
 * Whether a key in the body is masked, and not refused, if the body is held whole. That is for calls to a
 * model, which is sent its whole conversation on every turn.
 */
bool request_scan_masks_keys(const struct exchange *exchange);
