/* The client's side of a request that the control thread sends: an approved draft, or a call of keygate's
 * own. */
#pragma once

#include "gateway/worker.h"

/* Starts whatever has been dispatched. */
void own_clients_start(struct gateway *gateway);
/* Those that a stopping server should wait for. */
size_t own_clients_worth_waiting_for(const struct gateway *gateway);
void own_clients_stop(struct gateway *gateway);
