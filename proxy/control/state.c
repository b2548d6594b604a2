#include "keygate/control/state.h"

#include "keygate/keys/capture.h"
#include "keygate/net/socket.h"

#include <stdio.h>
#include <stdlib.h>

struct named_link *named_link_new(const char *name)
{
    struct named_link *named = calloc(1, sizeof *named);
    if (named && slice_to_string(slice_of(name), named->name, sizeof named->name))
        return named;
    free(named);
    return NULL;
}

struct named_link *named_link_find(const struct list *list, const char *name)
{
    LIST_EACH(link, list) {
        struct named_link *named = CONTAINER_OF(link, struct named_link, link);
        if (strcmp(named->name, name) == 0)
            return named;
    }
    return NULL;
}

void named_links_free(struct list *list)
{
    for (struct link *link; (link = list_pop(list));)
        free(CONTAINER_OF(link, struct named_link, link));
}

void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_record *record)
{
    struct usage saved = sandbox->record.usage;
    if (!slice_equal(record->values, sandbox->record.values)) {
        free(sandbox->values);
        sandbox->values = record->values.len > 0 ? strndup(record->values.ptr, record->values.len) : NULL;
    }
    sandbox->record = *record;
    sandbox->record.usage = saved;
    sandbox->record.values = slice_of(sandbox->values);
    if (record->paused)
        sandbox->is_quarantined = false;
}

void sandbox_take_usage(struct sandbox *sandbox, const struct usage *stored)
{
    sandbox->allowed += stored->allowed - sandbox->record.usage.allowed;
    sandbox->denied += stored->denied - sandbox->record.usage.denied;
    if (stored->last_use > sandbox->last_use)
        sandbox->last_use = stored->last_use;
    sandbox->record.usage = *stored;
}

struct sandbox *sandbox_new(const struct sandbox_record *record)
{
    struct sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        return NULL;
    sandbox_adopt(sandbox, record);
    if (sandbox->record.values.len < record->values.len) {
        sandbox_free(sandbox);
        return NULL;
    }
    sandbox_take_usage(sandbox, &record->usage);
    sandbox->identity = identity_from_seed(&record->seed);
    sandbox->token = identity_token(&sandbox->identity);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    named_links_free(&sandbox->withdrawn);
    free(sandbox->values);
    for (struct link *link; (link = list_pop(&sandbox->grants));)
        free(CONTAINER_OF(link, struct grant, link));
    for (size_t i = 0; i < MARKS; i++)
        free(sandbox->causes[i]);
    captured_free_all(&sandbox->captured);
    tally_free(sandbox->tally);
    holding_release(&sandbox->known_ids_holding);
    free(sandbox->known_ids);
    explicit_bzero(sandbox, sizeof *sandbox);
    free(sandbox);
}

/* It could give way only by being revoked, even if the store failed to record that. */
static void supersede(struct sandbox *old, const struct sandbox *successor)
{
    old->record.revoked |= old->record.expires > successor->record.created;
}

void state_note_serial(struct state *state, const struct sandbox *sandbox)
{
    if (sandbox_record_serial(&sandbox->record) > state->last_serial)
        state->last_serial = sandbox_record_serial(&sandbox->record);
}

void state_add_sandbox(struct state *state, struct sandbox *sandbox)
{
    struct sandbox *namesake = state_sandbox(state, sandbox->record.name);
    sandbox->account.ledger = &state->ledger;
    if (namesake) {
        supersede(namesake, sandbox);
        table_remove(&state->sandboxes_by_name, &namesake->by_name);
    }
    table_add(&state->sandboxes_by_name, &sandbox->by_name, slice_of(sandbox->record.name));
    table_add(&state->sandboxes_by_code, &sandbox->by_code, slice_of(sandbox->identity.code));
    table_add(&state->sandboxes_by_id, &sandbox->by_id,
              (struct slice){ (const char *)&sandbox->record.id, sizeof sandbox->record.id });
    list_append(&state->sandboxes, &sandbox->link);
    state_note_serial(state, sandbox);
    if (!sandbox->record.has_source)
        return;
    /* Any that it overlaps has ended, and its addresses now mean the new one. */
    LIST_EACH(link, &state->by_source) {
        struct sandbox *other = CONTAINER_OF(link, struct sandbox, source_link);
        if (cidr_overlaps(&other->record.source, &sandbox->record.source)) {
            supersede(other, sandbox);
            list_remove(link);
        }
    }
    list_append(&state->by_source, &sandbox->source_link);
}

void state_forget_sandbox(struct state *state, struct sandbox *sandbox)
{
    if (state_sandbox(state, sandbox->record.name) == sandbox)
        table_remove(&state->sandboxes_by_name, &sandbox->by_name);
    table_remove(&state->sandboxes_by_code, &sandbox->by_code);
    table_remove(&state->sandboxes_by_id, &sandbox->by_id);
    list_remove(&sandbox->source_link);
    list_remove(&sandbox->capturing_link);
    list_remove(&sandbox->unstored_link);
    list_append(&state->forgotten, &sandbox->link);
    sandbox->record.revoked = true;
    sandbox->forgotten = clock_since_boot();
}

static bool is_known(void *state, uint64_t sandbox_id)
{
    return state_sandbox_by_id(state, sandbox_id) != NULL;
}

/* Whatever points to a sandbox that has ended is counted in one of these, or is over within moments. */
void state_free_forgotten(struct state *state, millis now)
{
    if (state->forgotten.count > 0)
        meters_forget(state->meters, is_known, state);
    LIST_EACH(link, &state->forgotten) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (now - sandbox->forgotten < MINUTE || sandbox->connections || sandbox->streams ||
            sandbox->account.used || sandbox->unsaved || sandbox->recorded_bytes || sandbox->look_ups ||
            sandbox->alarms_posted || sandbox->tally || sandbox->items.count ||
            log_share_is_in_use(&state->log_space, &sandbox->log_share))
            continue;
        list_remove(link);
        sandbox_free(sandbox);
    }
}

struct stored_secret *stored_secret_new(const char *name, const char *owner)
{
    struct stored_secret *secret = calloc(1, sizeof *secret);
    if (secret && slice_to_string(slice_of(name), secret->record.name, NAME_SIZE) &&
        slice_to_string(slice_of(owner), secret->record.owner, NAME_SIZE)) {
        secret->label = secret_label(name, owner);
        return secret;
    }
    free(secret);
    return NULL;
}

void state_add_secret(struct state *state, struct stored_secret *secret)
{
    table_add(&state->secrets_by_name, &secret->entry, slice_of(secret->label.text));
    list_append(&state->secrets, &secret->link);
}

struct stored_secret *state_secret(const struct state *state, const char *label)
{
    struct table_entry *entry = table_find(&state->secrets_by_name, slice_of(label));
    return entry ? CONTAINER_OF(entry, struct stored_secret, entry) : NULL;
}

struct stored_secret *state_secret_for(const struct state *state, const struct sandbox *sandbox,
                                       const char *credential)
{
    const struct credential *known =
        state->policy && state->policy->has_owners ? policy_credential(state->policy, credential) : NULL;
    if (!known || !known->is_per_owner)
        return state_secret(state, credential);
    return sandbox && sandbox->record.owner[0]
               ? state_secret(state, secret_label(credential, sandbox->record.owner).text)
               : NULL;
}

struct sandbox *state_sandbox(const struct state *state, const char *name)
{
    struct table_entry *entry = table_find(&state->sandboxes_by_name, slice_of(name));
    return entry ? CONTAINER_OF(entry, struct sandbox, by_name) : NULL;
}

struct sandbox *state_sandbox_by_code(const struct state *state, struct slice minted)
{
    struct table_entry *entry = table_find(&state->sandboxes_by_code, slice_head(minted, SANDBOX_CODE_LEN));
    return entry ? CONTAINER_OF(entry, struct sandbox, by_code) : NULL;
}

struct sandbox *state_sandbox_by_id(const struct state *state, uint64_t id)
{
    struct table_entry *entry =
        table_find(&state->sandboxes_by_id, (struct slice){ (const char *)&id, sizeof id });
    return entry ? CONTAINER_OF(entry, struct sandbox, by_id) : NULL;
}

struct console_url console_url(const struct state *state)
{
    struct console_url url = { "" };
    if (state->console.port == 0)
        return url;
    struct buffer authority = { 0 };
    origin_write_authority(&state->console, &authority);
    snprintf(url.text, sizeof url.text, "%s://%s", scheme_name(state->console.tls),
             buffer_string(&authority));
    buffer_free(&authority);
    return url;
}

void state_count_request(struct state *state, struct sandbox *sandbox, bool allowed, millis now)
{
    atomic_fetch_add(allowed ? &sandbox->allowed : &sandbox->denied, 1);
    atomic_store_explicit(&sandbox->last_use, now, memory_order_relaxed);
    if (atomic_load(&sandbox->unsaved) || atomic_exchange(&sandbox->unsaved, true))
        return;
    struct sandbox *top = atomic_load(&state->unsaved);
    do
        sandbox->next_unsaved = top;
    while (!atomic_compare_exchange_weak(&state->unsaved, &top, sandbox));
}

bool state_init(struct state *state, struct error *error)
{
    if (!(state->meters = meters_new()) ||
        !(state->own = sandbox_new(&(struct sandbox_record){ .name = "keygate", .expires = NEVER })))
        return FAIL_ERRNO(error, "cannot set up the state");
    state->lease_until = NEVER;
    state->ledger.sockets_cap = socket_allowance();
    state->own->account.ledger = &state->ledger;
    task_queues_init(&state->task_queues, meters_bell(state->meters));
    return true;
}

bool state_until_is_final(const struct state *state, millis until)
{
    for (size_t i = 0; i < state->final_untils.count; i++) {
        if (state->final_untils.items[i] == until)
            return true;
    }
    return false;
}

/* A deny rule is left to come back, so that a wrong clock cannot allow anything for good. */
static void end_final_rules(const struct state *state, struct policy *policy)
{
    for (size_t i = 0; i < policy->profiles.count; i++) {
        const struct profile *profile = policy->profiles.items[i];
        for (size_t j = 0; j < profile->rules.count; j++) {
            struct rule *rule = (struct rule *)profile->rules.items[j];
            if (rule->action != DECISION_DENY && state_until_is_final(state, rule->until))
                rule->until = expiry_made_final(rule->until);
        }
    }
}

void state_set_policy(struct state *state, struct policy *policy)
{
    if (policy && state->final_untils.count > 0)
        end_final_rules(state, policy);
    state->policy = policy;
    state->ledger.cap = policy ? policy->settings.max_memory : 0;
}

void state_free(struct state *state)
{
    state_drop_stale_keys(state, NEVER);
    list_append_all(&state->sandboxes, &state->forgotten);
    for (struct link *link; (link = list_pop(&state->secrets));) {
        struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        secret_free(secret->record.key);
        secret_free(secret->fetcher.material);
        secret_free(secret->fetcher.unsaved);
        key_parts_free(&secret->fetcher.parts);
        free(secret);
    }
    for (struct link *link; (link = list_pop(&state->sandboxes));)
        sandbox_free(CONTAINER_OF(link, struct sandbox, link));
    sandbox_free(state->own);
    named_links_free(&state->paused);
    secret_free(state->parent_login);
    table_free(&state->secrets_by_name);
    table_free(&state->sandboxes_by_name);
    table_free(&state->sandboxes_by_code);
    table_free(&state->sandboxes_by_id);
    free(state->listeners.items);
    meters_free(state->meters);
    geo_close(state->geo);
    tls_free(state->tls);
    policy_free(state->policy);
}
