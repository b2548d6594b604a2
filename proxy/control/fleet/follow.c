#include "follow.h"
#include "control/credentials/fetcher_internal.h"

#include "keygate/control/logins.h"

#include <stdlib.h>

void follower_hold(struct follower *follower)
{
    if (!follower->has_suspended_workers)
        workers_suspend(follower->control->workers);
    follower->has_suspended_workers = true;
}

static void follower_release(struct follower *follower)
{
    size_t cut = follower->has_suspended_workers ? workers_resume(follower->control->workers) : 0;
    if (follower->control->state.is_retired)
        roster_shared()->streams_cut += cut;
    follower->has_suspended_workers = false;
}

struct sandbox_following {
    struct follower *follower;
    bool has_diverged;
};

static bool differs(const struct sandbox_record *a, const struct sandbox_record *b)
{
    return a->expires != b->expires || a->revoked != b->revoked || a->paused != b->paused ||
           a->is_elsewhere != b->is_elsewhere || a->ceiling != b->ceiling || a->ttl != b->ttl ||
           a->restarted_as != b->restarted_as || strcmp(a->profile, b->profile) != 0 ||
           !slice_equal(a->values, b->values) || !budgets_equal(&a->budgets, &b->budgets);
}

static bool follow_sandbox(void *context, const struct sandbox_record *stored)
{
    struct sandbox_following *following = context;
    struct state *state = &following->follower->control->state;
    struct sandbox *sandbox = state_sandbox_by_id(state, stored->id);
    if (!sandbox) {
        if (!(sandbox = sandbox_new(stored)))
            return false;
        follower_hold(following->follower);
        state_add_sandbox(state, sandbox);
    }
    sandbox->is_seen_in_store = true;
    following->has_diverged |= !slice_equal(digest_slice(&stored->seed), digest_slice(&sandbox->record.seed));
    sandbox_take_usage(sandbox, &stored->usage);
    struct sandbox_record record = *stored;
    record.revoked |= sandbox->record.revoked;
    if (!record.paused && sandbox->index.unstored.list)
        record.paused = sandbox->record.paused;
    if (differs(&record, &sandbox->record) && !following->has_diverged) {
        follower_hold(following->follower);
        sandbox_adopt(sandbox, &record);
        state_note_serial(state, sandbox);
    }
    if (!following->has_diverged)
        sandbox_set_lease(sandbox, stored->lease_until);
    return true;
}

static void forget_unless_accounted_for(struct follower *follower, struct sandbox *sandbox, bool is_sure)
{
    if (is_sure && !sandbox->is_seen_in_store) {
        follower_hold(follower);
        state_forget_sandbox(&follower->control->state, sandbox);
    }
    sandbox->is_seen_in_store = false;
}

static bool follow_sandboxes(struct follower *follower, struct error *error)
{
    struct state *state = &follower->control->state;
    struct sandbox_following following = { .follower = follower };
    uint64_t only = follower->note->sandbox_id;
    bool ok = store_each_sandbox(follower->control->store, only, follow_sandbox, &following, error);
    if (only == 0) {
        LIST_EACH(link, &state->sandboxes)
            forget_unless_accounted_for(follower, CONTAINER_OF(link, struct sandbox, link), ok);
    } else if (state_sandbox_by_id(state, only)) {
        forget_unless_accounted_for(follower, state_sandbox_by_id(state, only), ok);
    }
    if (!ok)
        return false;
    return !following.has_diverged ||
           FAIL(error, "the store has lost changes that this node has seen; restart the node");
}

static bool is_news(const struct stored_secret *secret, const struct secret_record *stored)
{
    const struct secret_record *own = &secret->record;
    bool revokes = !stored->key && !stored->is_sourced;
    if (secret_is_revoked(secret))
        return stored->version > own->version || (revokes && stored->revoked_through > own->revoked_through);
    return stored->version > own->version || revokes || stored->revoked_through > own->revoked_through;
}

static bool follow_secret(void *context, struct secret_record *stored)
{
    struct follower *follower = context;
    struct control *control = follower->control;
    struct stored_secret *known = state_secret(&control->state, secret_record_label(stored).text);
    struct stored_secret *secret = known ? known : stored_secret_new(stored->name, stored->owner);
    if (known)
        known->is_unstored = false;
    if (!secret || (known && !is_news(known, stored))) {
        if (known && stored->version == known->record.version && stored->last_use > known->last_use)
            known->last_use = known->record.last_use = stored->last_use;
        secret_free(stored->key);
        return secret != NULL;
    }
    follower_hold(follower);
    if (stored->revoked_through > secret->record.revoked_through || (!stored->key && !stored->is_sourced)) {
        logins_end(control, secret->label.text);
        fetcher_note_revocation(secret);
    }
    if (stored->revoked_through < secret->record.revoked_through)
        stored->revoked_through = secret->record.revoked_through;
    secret_adopt(control, secret, stored);
    return true;
}

static bool follow_secrets(struct follower *follower, struct error *error)
{
    struct control *control = follower->control;
    const char *label = follower->note->name;
    if (!store_each_secret(control->store, label, follow_secret, follower, error))
        return false;
    follower_release(follower);
    struct stored_secret *secret = label ? state_secret(&control->state, label) : NULL;
    if (secret)
        fetcher_advance(control, secret);
    return true;
}

static bool add_name(struct list *list, const char *name)
{
    struct named_link *named = named_link_new(name);
    if (named)
        list_append(list, &named->link);
    return named != NULL;
}

static bool collect_pause(void *list, uint64_t sandbox_id, const char *credential, uint64_t count)
{
    (void)sandbox_id;
    (void)count;
    return add_name(list, credential);
}

static bool follow_pauses(struct follower *follower, struct error *error)
{
    struct list paused = { 0 }, *current = &follower->control->state.paused;
    bool ok = store_each_pause(follower->control->store, collect_pause, &paused, error);
    if (ok) {
        follower_hold(follower);
        named_links_free(current);
        list_append_all(current, &paused);
    }
    named_links_free(&paused);
    return ok;
}

static bool follow_withdrawal(void *context, uint64_t sandbox_id, const char *credential, uint64_t count)
{
    (void)count;
    struct follower *follower = context;
    struct sandbox *sandbox = state_sandbox_by_id(&follower->control->state, sandbox_id);
    if (!sandbox || named_link_find(&sandbox->withdrawn, credential))
        return true;
    follower_hold(follower);
    struct named_link *named = named_link_new(credential);
    if (named)
        sandbox_withdraw(sandbox, named);
    return named != NULL;
}

static bool follow_withdrawals(struct follower *follower, struct error *error)
{
    return store_each_withdrawal(follower->control->store, follower->note->sandbox_id, follow_withdrawal,
                                 follower, error);
}

static bool follow_use(void *meters, uint64_t sandbox_id, const char *rule, uint64_t uses)
{
    return meters_restore(meters, sandbox_id, rule, uses);
}

static bool follow_uses(struct follower *follower, struct error *error)
{
    return store_each_use(follower->control->store, follower->note->sandbox_id, follow_use,
                          follower->control->state.meters, error);
}

bool follow(struct control *control, const struct change_note *note, struct error *error)
{
    static topic_follower *const followers[TOPICS] = {
        [TOPIC_SANDBOX] = follow_sandboxes,
        [TOPIC_SECRET] = follow_secrets,
        [TOPIC_MINT] = follow_mints,
        [TOPIC_PAUSES] = follow_pauses,
        [TOPIC_WITHDRAWALS] = follow_withdrawals,
        [TOPIC_USES] = follow_uses,
        [TOPIC_MARKS] = follow_marks,
        [TOPIC_GRANTS] = follow_grants,
        [TOPIC_CAPTURES] = follow_captures,
        [TOPIC_ITEM] = follow_items,
        [TOPIC_TOKENS] = follow_tokens,
        [TOPIC_AUTHORITIES] = follow_authorities,
    };
    struct follower follower = { control, note, false };
    bool ok = true;
    for (enum change_topic topic = TOPIC_SANDBOX; ok && topic < TOPICS; topic++) {
        if (note->topic == topic || note->topic == TOPIC_EVERYTHING)
            ok = followers[topic](&follower, error);
        follower_release(&follower);
    }
    return ok;
}

void control_refresh_usage(struct control *control, enum change_topic topic)
{
    struct error ignored; /* on failure, the counts are this node's alone */
    if (fleet_has_peers(&control->fleet))
        IGNORE_RESULT(follow(control, &(struct change_note){ .topic = topic }, &ignored));
}
