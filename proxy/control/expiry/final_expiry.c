#include "final_expiry.h"

#include "keygate/control/tokens.h"

struct span {
    millis after, through;
};

static bool is_within(millis expiry, struct span span)
{
    return expiry > span.after && expiry <= span.through;
}

static void make_final(millis *expiry, struct span span)
{
    if (is_within(*expiry, span))
        *expiry = expiry_made_final(*expiry);
}

static void end_tokens(const struct list *tokens, struct span span)
{
    LIST_EACH(link, tokens)
        make_final(&CONTAINER_OF(link, struct token, link)->record.expires, span);
}

static void end_sandbox(struct sandbox *sandbox, struct span span)
{
    make_final(&sandbox->record.expires, span);
    LIST_EACH(link, &sandbox->grants)
        make_final(&CONTAINER_OF(link, struct grant, link)->expires, span);
}

bool expiries_make_final(struct control *control, millis now, millis through)
{
    struct state *state = &control->state;
    struct span span = { now, through };
    struct error error;
    if (!fleet_may_write(control))
        return false;
    store_begin(control->store);
    store_make_expiries_final(control->store, now, through);
    if (!control_commit(control, &error))
        return false;

    workers_suspend(control->workers);
    LIST_EACH(link, &state->secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        make_final(&secret->record.expires, span);
        /* A token that was minted by the later clock would seem good for too long. */
        fetcher_doubt(&secret->fetcher, secret->fetcher.serial);
    }
    LIST_EACH(link, &state->sandboxes)
        end_sandbox(CONTAINER_OF(link, struct sandbox, link), span);
    workers_resume(control->workers);
    if (control->tokens) {
        pthread_mutex_lock(&control->tokens->lock);
        end_tokens(&control->tokens->named, span);
        end_tokens(&control->tokens->passing, span);
        pthread_mutex_unlock(&control->tokens->lock);
    }
    return true;
}

bool untils_make_final(struct control *control, millis now, millis through)
{
    struct state *state = &control->state;
    if (!state->policy)
        return false;
    for (size_t i = 0; i < state->policy->profiles.count; i++) {
        const struct profile *profile = state->policy->profiles.items[i];
        for (size_t j = 0; j < profile->rules.count; j++) {
            millis until = profile->rules.items[j]->until;
            if (is_within(until, (struct span){ now, through }) && !state_until_is_final(state, until))
                ARENA_PUSH(&control->arena, &state->final_untils, until);
        }
    }
    workers_suspend(control->workers);
    state_set_policy(state, state->policy);
    workers_resume(control->workers);
    return !control->arena.failed;
}
