/* What the loop needs of its shares. */
#pragma once

#include "keygate/net/share.h"

/* NULL on failure. */
MUST_USE struct shares *shares_new(struct loop *loop);
/* `shares` may be NULL. */
void shares_free(struct shares *shares);

/* Starts a turn. True if a postponed task could run now, so that the loop must not sleep. */
MUST_USE bool shares_begin_turn(struct loop *loop);
/* Runs the tasks that were postponed before this turn, as far as their shares have time. */
void shares_run_postponed(struct loop *loop);
/* Charges a share for work that a job did on another thread. `share` may be NULL. */
void share_add_debt(const struct loop *loop, struct share *share, int64_t nanoseconds);
