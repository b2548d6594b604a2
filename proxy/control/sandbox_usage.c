#include "keygate/control/state.h"

#include "keygate/base/invariant.h"
#include "keygate/os/spawn.h"

void state_count_request(struct state *state, struct sandbox *sandbox, bool allowed, millis now)
{
    struct sandbox_usage *usage = &sandbox->usage;
    atomic_fetch_add(allowed ? &usage->allowed : &usage->denied, 1);
    atomic_store_explicit(&usage->last_use, now, memory_order_relaxed);
    if (atomic_load(&usage->is_unsaved) || atomic_exchange(&usage->is_unsaved, true))
        return;
    sandbox_hold(sandbox);
    struct sandbox *top = atomic_load(&state->unsaved);
    do
        usage->next_unsaved = top;
    while (!atomic_compare_exchange_weak(&state->unsaved, &top, sandbox));
}

void state_take_unsaved_usage(struct state *state, void (*visit)(void *context, struct sandbox *sandbox),
                              void *context)
{
    INVARIANT(thread_is_main());
    for (struct sandbox *next = atomic_exchange(&state->unsaved, NULL), *sandbox; (sandbox = next);) {
        next = sandbox->usage.next_unsaved;
        sandbox->usage.is_unsaved = false;
        if (visit)
            visit(context, sandbox);
        sandbox_release(sandbox);
    }
}

void sandbox_take_usage(struct sandbox *sandbox, const struct usage *stored)
{
    sandbox->usage.allowed += stored->allowed - sandbox->record.usage.allowed;
    sandbox->usage.denied += stored->denied - sandbox->record.usage.denied;
    if (stored->last_use > sandbox->usage.last_use)
        sandbox->usage.last_use = stored->last_use;
    sandbox->record.usage = *stored;
}

void sandbox_note_usage_saved(struct sandbox *sandbox, const struct usage *saved)
{
    sandbox->record.usage = *saved;
}
