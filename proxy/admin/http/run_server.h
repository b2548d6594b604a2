#pragma once

#include "keygate/admin/api.h"

struct run_server;

MUST_USE struct run_server *run_server_start(struct control *control, struct event_base *base,
                                             struct error *error);
/* The sandboxes are not ended: their commands may run on, and rejoin the next server. */
void run_server_stop(struct run_server *server);
/* Leaves new channels to another process. */
void run_server_stop_accepting(struct run_server *server);
/* The same, and tells each run to join that process too. It is sent its tally when this one stops. */
void run_server_retire(struct run_server *server);
/* Whether a run is part of the way through beginning or rejoining, and so cannot yet move to another server.
 */
bool run_server_has_newcomer(const struct run_server *server);
