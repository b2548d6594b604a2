/* How much a sandbox has been used. Workers count in memory, and the control thread saves the counts later.
 */
#pragma once

#include "keygate/store/store.h"

#include <stdatomic.h>

struct sandbox;
struct state;

struct sandbox_usage {
    _Atomic uint64_t allowed, denied; /* requests */
    _Atomic millis last_use;
    atomic_bool is_unsaved;       /* it is in the state's `unsaved` stack, which holds a reference to it */
    struct sandbox *next_unsaved; /* in that stack */
};

/* Counts a request. Any thread may call it. */
void state_count_request(struct state *state, struct sandbox *sandbox, bool allowed, millis now);
/* Empties the stack of sandboxes whose counts have changed, and calls `visit`, if not NULL, for each. */
void state_take_unsaved_usage(struct state *state, void (*visit)(void *context, struct sandbox *sandbox),
                              void *context);
/* Adds what other nodes, or earlier servers, have counted. `stored` is what the store has now. */
void sandbox_take_usage(struct sandbox *sandbox, const struct usage *stored);
/* Notes what the store has after this node has added its own counts. */
void sandbox_note_usage_saved(struct sandbox *sandbox, const struct usage *saved);
