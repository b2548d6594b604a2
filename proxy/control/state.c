#include "keygate/control/state.h"

#include "keygate/base/invariant.h"
#include "keygate/net/socket.h"
#include "keygate/net/workers.h"
#include "keygate/os/spawn.h"
#include "keygate/policy/usage_formats.h"

#include <stdio.h>
#include <stdlib.h>

/*
 * A sandbox that was replaced before its expiry must have been revoked, even if the store failed to record
 * that.
 */
static void supersede(struct sandbox *old, const struct sandbox *successor)
{
    if (old->record.expires > successor->record.created)
        sandbox_set_revoked(old);
}

void state_note_serial(struct state *state, const struct sandbox *sandbox)
{
    if (sandbox_record_serial(&sandbox->record) > state->last_serial)
        state->last_serial = sandbox_record_serial(&sandbox->record);
}

void state_add_sandbox(struct state *state, struct sandbox *sandbox)
{
    INVARIANT(workers_are_suspended());
    struct sandbox *namesake = state_sandbox(state, sandbox->record.name);
    sandbox->account.ledger = &state->ledger;
    if (namesake) {
        supersede(namesake, sandbox);
        table_remove(&state->sandboxes_by_name, &namesake->index.by_name);
    }
    table_add(&state->sandboxes_by_name, &sandbox->index.by_name, slice_of(sandbox->record.name));
    table_add(&state->sandboxes_by_code, &sandbox->index.by_code, slice_of(sandbox->identity.code));
    table_add(&state->sandboxes_by_id, &sandbox->index.by_id,
              (struct slice){ (const char *)&sandbox->record.id, sizeof sandbox->record.id });
    list_append(&state->sandboxes, &sandbox->link);
    state_note_serial(state, sandbox);
    if (!sandbox->record.has_source)
        return;
    /* Any sandbox whose range it overlaps has ended, and those addresses now mean the new one. */
    LIST_EACH(link, &state->by_source) {
        struct sandbox *other = CONTAINER_OF(link, struct sandbox, index.by_source);
        if (cidr_overlaps(&other->record.source, &sandbox->record.source)) {
            supersede(other, sandbox);
            list_remove(link);
        }
    }
    list_append(&state->by_source, &sandbox->index.by_source);
}

void state_set_unstored(struct state *state, struct sandbox *sandbox, bool is_unstored)
{
    INVARIANT(thread_is_main());
    if (is_unstored)
        list_append(&state->unstored, &sandbox->index.unstored);
    else
        list_remove(&sandbox->index.unstored);
}

void state_forget_sandbox(struct state *state, struct sandbox *sandbox)
{
    INVARIANT(workers_are_suspended());
    if (state_sandbox(state, sandbox->record.name) == sandbox)
        table_remove(&state->sandboxes_by_name, &sandbox->index.by_name);
    table_remove(&state->sandboxes_by_code, &sandbox->index.by_code);
    table_remove(&state->sandboxes_by_id, &sandbox->index.by_id);
    list_remove(&sandbox->index.by_source);
    list_remove(&sandbox->capturing_link);
    list_remove(&sandbox->index.unstored);
    list_append(&state->forgotten, &sandbox->link);
    sandbox_set_revoked(sandbox);
    sandbox->index.forgotten_at = clock_since_boot();
}

static bool is_known(void *state, uint64_t sandbox_id)
{
    return state_sandbox_by_id(state, sandbox_id) != NULL;
}

/* The minute is for a DNS query, which counts itself in the sandbox and may outlive its exchange. */
void state_free_forgotten(struct state *state, millis now)
{
    INVARIANT(thread_is_main());
    if (state->forgotten.count > 0)
        meters_forget(state->meters, is_known, state);
    LIST_EACH(link, &state->forgotten) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (now - sandbox->index.forgotten_at < MINUTE || sandbox_is_referenced(sandbox))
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
    INVARIANT(workers_are_suspended());
    state->secrets_by_name.has_trusted_keys = true;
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
    return entry ? CONTAINER_OF(entry, struct sandbox, index.by_name) : NULL;
}

struct sandbox *state_sandbox_by_code(const struct state *state, struct slice minted)
{
    struct table_entry *entry = table_find(&state->sandboxes_by_code, slice_head(minted, SANDBOX_CODE_LEN));
    return entry ? CONTAINER_OF(entry, struct sandbox, index.by_code) : NULL;
}

struct sandbox *state_sandbox_by_id(const struct state *state, uint64_t id)
{
    struct table_entry *entry =
        table_find(&state->sandboxes_by_id, (struct slice){ (const char *)&id, sizeof id });
    return entry ? CONTAINER_OF(entry, struct sandbox, index.by_id) : NULL;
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

enum { USAGE_NAMES_MAX = 200 };

bool state_init(struct state *state, struct error *error)
{
    if (!(state->meters = meters_new()) || !(state->spending = spending_new(meters_bell(state->meters))) ||
        !(state->usage_totals = usage_totals_new(USAGE_NAMES_MAX, HOUR)) ||
        !(state->own = sandbox_new(&(struct sandbox_record){ .name = "keygate", .expires = NEVER })))
        return FAIL_ERRNO(error, "cannot set up the state");
    state->lease_until = NEVER;
    state->ledger.sockets_cap = socket_allowance();
    state->own->account.ledger = &state->ledger;
    task_queues_init(&state->task_queues, meters_bell(state->meters));
    return usage_formats_load(&state->usage_formats, &state->arena, error);
}

bool state_until_is_final(const struct state *state, millis until)
{
    for (size_t i = 0; i < state->final_untils.count; i++) {
        if (state->final_untils.items[i] == until)
            return true;
    }
    return false;
}

/*
 * Ends the rules whose `until` is final. A deny rule may come back, so that a wrong clock cannot allow
 * anything for good.
 */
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
    INVARIANT(workers_are_suspended());
    if (policy && state->final_untils.count > 0)
        end_final_rules(state, policy);
    state->policy = policy;
    state->ledger.cap = policy ? policy->settings.max_memory : 0;
}

void state_free(struct state *state)
{
    task_queues_clear(&state->task_queues);
    state_take_unsaved_usage(state, NULL, NULL);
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
    spending_free(state->spending);
    usage_totals_free(state->usage_totals);
    arena_free(&state->arena);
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
