/*
 * The sandboxes of `keygate run --server`. One works on every node for as long as its lease, which is in the
 * store. Each node that serves it keeps a tally of its own, which the run collects at its end.
 */
#pragma once

#include "keygate/control/changes.h"

/*
 * Starts the lease anew. Only a lease that had run out is logged. Make it under fleet_lock(). It fails for a
 * sandbox that is revoked, has expired, or was ended by its run.
 */
MUST_USE bool remote_run_renew(struct control *control, struct change *change, struct sandbox *sandbox);
/* Ends the run's sandbox, unless it has ended. Make it under fleet_lock(). */
MUST_USE bool remote_run_end(struct control *control, struct change *change, struct sandbox *sandbox);

/* Makes sure that this node has a tally for the present run. For `background`, see tally_new(). */
MUST_USE bool remote_run_attend(struct control *control, struct change *change, struct sandbox *sandbox,
                                struct slice background);
/* Takes away this node's tally of a remote run, for the caller to free. NULL if there is none. */
MUST_USE struct tally *remote_run_take_tally(struct control *control, struct sandbox *sandbox);
/* Frees the tallies that no run will collect. */
void remote_runs_sweep(struct control *control);
