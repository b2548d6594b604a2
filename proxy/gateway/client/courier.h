/* The client's side of a request that the control thread sends: an approved draft, or a call of keygate's
 * own. */
#pragma once

#include "gateway/worker.h"

/* Starts whatever has been dispatched. */
void couriers_start(struct gateway *gateway);
/* Those that a stopping server should wait for. */
size_t couriers_worth_waiting_for(const struct gateway *gateway);
void couriers_stop(struct gateway *gateway);
