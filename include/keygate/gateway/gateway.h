/* The proxy itself: what each worker does with the connections that it is dealt. */
#pragma once

#include "keygate/net/workers.h"

/* Its `shared` is a `struct control`. */
extern const struct worker_callbacks gateway_callbacks;
