/*
 * The one place where the facts for a decision are put together, so that the proxy, `explain`, `diff` and the
 * inbox know the same things. tools/check-modules refuses any other initialiser of a struct facts.
 */
#pragma once

#include "keygate/control/state.h"
#include "keygate/policy/decide.h"

/*
 * The facts for a request that has only just arrived from `sandbox`, which may be NULL. `standing` is why it
 * may send nothing, if that is so. The caller adds what it has learned of the request itself: its body, its
 * address, and any approval. The result points into the sandbox.
 */
struct facts facts_gather(const struct sandbox *sandbox, struct refusal standing, millis now);
