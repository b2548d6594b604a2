#pragma once

#include "keygate/base/units.h"

/* For expiry and the log. It can jump, but not below the floor. */
millis clock_wall(void);
/* The same with no floor, for the one who sets that; see control/timekeeping.h. */
millis clock_system(void);
void clock_set_floor(millis floor);
/* For timeouts. It never goes back. */
millis clock_steady(void);
/* For leases. It also runs while the machine is suspended. */
millis clock_since_boot(void);
