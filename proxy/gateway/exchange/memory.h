/* Counting what an exchange holds against its sandbox's share of `max_memory`. Its connections count their
 * own. */
#pragma once

#include "steps.h"

void memory_start(struct exchange *exchange);
/* Notes what it holds now. False if it has grown when its sandbox may not. */
bool memory_weigh(struct exchange *exchange);
/* Weighs it, and stops it if it has grown too much. Otherwise it gives STEP_WAIT. */
MUST_USE enum step memory_check(struct exchange *exchange);
/* Notes the sockets that its dial may have open. */
void memory_count_sockets(struct exchange *exchange);
void memory_release(struct exchange *exchange);
