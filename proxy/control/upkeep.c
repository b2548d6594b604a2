#include "upkeep.h"

#include "keygate/os/notice.h"

#include <stdlib.h>

struct saved_usage {
    struct sandbox *sandbox;
    struct usage usage;
};

void report_health(bool *is_down, bool ok, const struct error *error, const char *effect,
                   const char *recovery)
{
    if (!ok && !*is_down)
        notice("%s; %s", error->text, effect);
    else if (ok && *is_down)
        notice("%s", recovery);
    *is_down = !ok;
}

void report_store_health(struct control *control, bool ok, const struct error *error, const char *effect)
{
    if (!ok)
        control->store_problem = *error;
    report_health(&control->store_is_down, ok, error, effect, "the store works again");
}

static bool has_unsaved_use(const struct state *state)
{
    LIST_EACH(link, &state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (secret->last_use != secret->record.last_use || secret->is_unstored)
            return true;
    }
    return state->unsaved != NULL || state->unstored.count > 0;
}

static void put_secrets_use(struct control *control)
{
    LIST_EACH(link, &control->state.secrets) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (secret->is_unstored)
            store_put_secret(control->store, &secret->record);
        if (secret->last_use == secret->record.last_use)
            continue;
        secret->record.last_use = secret->last_use;
        store_put_secret_use(control->store, &secret->record);
    }
}

struct usage_batch {
    struct store *store;
    struct buffer *saved; /* of struct saved_usage */
};

/* Counts that fail to be saved stay right in memory, and are saved with the next request. */
static void put_sandbox_use(void *context, struct sandbox *sandbox)
{
    struct usage_batch *batch = context;
    struct saved_usage now = { sandbox,
                               { sandbox->usage.allowed, sandbox->usage.denied, sandbox->usage.last_use } };
    const struct usage *before = &sandbox->record.usage;
    buffer_add(batch->saved, (struct slice){ (const char *)&now, sizeof now });
    if (!batch->saved->failed)
        store_add_sandbox_usage(batch->store, sandbox->record.id,
                                &(struct usage){ now.usage.allowed - before->allowed,
                                                 now.usage.denied - before->denied, now.usage.last_use });
}

void save_progress(struct control *control, const struct checkpoint *head)
{
    struct error error;
    struct buffer saved = { .cap = SIZE_MAX };
    bool advanced = head->seq > control->saved_seq;
    if ((!advanced && !has_unsaved_use(&control->state)) || !fleet_may_write(control))
        return;
    store_begin(control->store);
    if (advanced)
        store_put_checkpoint(control->store, head, control->log_path.text);
    put_secrets_use(control);
    state_take_unsaved_usage(&control->state, put_sandbox_use,
                             &(struct usage_batch){ control->store, &saved });
    LIST_EACH(link, &control->state.unstored)
        store_update_sandbox(control->store, &CONTAINER_OF(link, struct sandbox, index.unstored)->record);
    bool ok = store_commit(control->store, &error);
    while (ok && list_pop(&control->state.unstored))
        continue;
    for (size_t i = 0; ok && i < saved.len / sizeof(struct saved_usage); i++) {
        const struct saved_usage *each = (const struct saved_usage *)(const void *)saved.data + i;
        sandbox_note_usage_saved(each->sandbox, &each->usage);
    }
    LIST_EACH(link, &control->state.secrets)
        CONTAINER_OF(link, struct stored_secret, link)->is_unstored &= !ok;
    if (ok && advanced)
        control->saved_seq = head->seq;
    buffer_free(&saved);
    report_store_health(control, ok, &error, "the log's checkpoint is not being saved");
}

static bool has_needless_ids(const struct sandbox *sandbox, millis now)
{
    if (!sandbox->ids.known)
        return false;
    return sandbox->record.revoked || now >= expiry_time(sandbox->record.expires) ||
           now - sandbox->usage.last_use > HOUR;
}

/* A sandbox is kept long after it has ended, and its GraphQL ids would count against the cap on memory. */
static void free_needless_ids(struct control *control, const struct list *sandboxes, millis now)
{
    bool is_held = false;
    LIST_EACH(link, sandboxes) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (!is_held && has_needless_ids(sandbox, now)) {
            workers_suspend(control->workers);
            is_held = true;
        }
        if (is_held && has_needless_ids(sandbox, now))
            sandbox_ids_free(&sandbox->ids);
    }
    if (is_held)
        workers_resume(control->workers);
}

void clean_up(struct control *control)
{
    struct state *state = &control->state;
    millis now = timekeeping_certain(control), retention = state->policy->settings.store.retention;
    uint64_t ids[SANDBOXES_FORGOTTEN_MAX];
    struct error error;
    if (clock_since_boot() >= state->next_id_sweep) {
        state->next_id_sweep = clock_since_boot() + 2 * SECOND;
        free_needless_ids(control, &state->sandboxes, now);
        free_needless_ids(control, &state->forgotten, now);
    }
    if (clock_since_boot() < control->next_clean_up || !fleet_may_write(control))
        return;
    state_free_forgotten(state, clock_since_boot());
    store_begin(control->store);
    store_forget_items(control->store, now - retention);
    store_forget_recordings(control->store, now - retention);
    store_forget_changes(control->store, now - DAY);
    store_forget_master_key(control->store, now);
    size_t count = store_forget_sandboxes(control->store, now - retention, ids);
    bool ok = control_commit(control, &error);
    control->next_clean_up =
        clock_since_boot() + (!ok                                ? MINUTE
                              : count == SANDBOXES_FORGOTTEN_MAX ? 0
                                                                 : millis_min(retention, HOUR));
    if (!ok || count == 0)
        return;
    workers_suspend(control->workers);
    for (size_t i = 0; i < count; i++) {
        struct sandbox *sandbox = state_sandbox_by_id(state, ids[i]);
        if (sandbox)
            state_forget_sandbox(state, sandbox);
    }
    workers_resume(control->workers);
}
