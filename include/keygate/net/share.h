/*
 * Divides a loop's time among sandboxes. Each has a share, to which the loop charges what it does for that
 * sandbox. A share that has used up its part of a turn waits for the next one. One that takes most of the
 * loop's time is held to 30% of it, for as long as a more modest share is active.
 *
 * Work is never interrupted, so it must come in short pieces, and ask share_has_time() before each.
 */
#pragma once

#include "keygate/net/loop.h"

/*
 * The share for a sandbox's id, or with 0 for clients that have not logged in. Sandboxes whose ids are far
 * apart may get the same one.
 */
struct share *share_of(struct loop *loop, uint64_t number);

/* Charges what the loop does from now on, and the tasks that this leaves, to `share`, which may be NULL. */
void share_enter(struct loop *loop, struct share *share);
/* Calls share_enter(), and says whether the share may start more work now. A NULL share always may. */
MUST_USE bool share_has_time(struct loop *loop, struct share *share);
/* Runs the task in a later turn, when the share has time. Does nothing if the task is already waiting. */
void share_postpone(struct loop *loop, struct share *share, struct task *task);
/* Whether tasks of earlier turns still wait. New work should then queue behind them. `share` may be NULL. */
bool share_has_backlog(const struct share *share);
