/* Keeping what has expired from coming back when the clock is set back to `now`, from `through`. */
#pragma once

#include "keygate/control/control.h"

/* Of keys, sandboxes, grants and admin tokens. False, with nothing changed, if the store fails. */
MUST_USE bool expiries_make_final(struct control *control, millis now, millis through);
/* Of rules. It adds to the state's `final_untils`. False without a policy, or without memory. */
MUST_USE bool untils_make_final(struct control *control, millis now, millis through);
