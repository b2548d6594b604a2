/* When the clock is set back from `through` to `now`, what expired in between must stay expired. */
#pragma once

#include "keygate/control/control.h"

/*
 * Makes final the expiries of keys, sandboxes, grants and admin tokens. False, with nothing changed, if the
 * store fails.
 */
MUST_USE bool expiries_make_final(struct control *control, millis now, millis through);
/*
 * Makes final the rules' `until`, by adding to `state.final_untils`. False without a policy, or without
 * memory.
 */
MUST_USE bool untils_make_final(struct control *control, millis now, millis through);
