/* The new server's side of a restart. `launcher` is its channel, and is -1 in a server that started afresh.
 */
#pragma once

#include "keygate/server/server.h"

/* The channel to the launcher, or -1 if no restart has started this program. */
MUST_USE int takeover_find_launcher(void);
/*
 * Takes the old server's listeners. If the two cannot overlap, it checks that this one could start, and waits
 * until the old one has ended. `*end` says why it failed.
 */
MUST_USE bool takeover_prepare(int launcher, const struct home *home, diagnostics_printer *print_diagnostics,
                               enum server_end *end, struct error *error);
/* Call it once this server serves. Puts it in charge, as soon as any old one has made way. */
MUST_USE bool takeover_finish(int *launcher, struct error *error);
/* Tells the launcher, if it still listens, why this server could not start. */
void takeover_fail(int launcher, enum server_end end, const struct error *error);
