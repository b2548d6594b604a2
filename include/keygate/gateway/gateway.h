/* The proxy itself: what each worker does with the connections that it is dealt. */
#pragma once

#include "keygate/net/crew.h"

/* Its `shared` is a `struct control`. */
extern const struct crew_job gateway_job;
