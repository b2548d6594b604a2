#pragma once

#include "keygate/base/units.h"

/* For expiry and the log. It can jump. */
millis clock_wall(void);
/* For timeouts. It never goes back. */
millis clock_steady(void);
