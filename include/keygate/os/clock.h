#pragma once

#include "keygate/base/units.h"

/* The time of day, for expiry and the log. It can jump, but never below what clock_set_floor() was given. */
millis clock_wall(void);
/* The time of day as the system has it, with no floor; see control/timekeeping.h. */
millis clock_system(void);
/* Keeps clock_wall() from going below this time. */
void clock_set_floor(millis floor);
/* For timeouts. It never goes back. */
millis clock_steady(void);
/*
 * As clock_steady(), but cheaper, and up to 10 ms ahead of it. It suits the start of a timeout.
 */
millis clock_steady_roughly(void);
/* For leases. It also runs while the machine is suspended. */
millis clock_since_boot(void);
