/* secret add, rotate, revoke and list */
#include "handlers.h"

#include "keygate/gateway/gateway.h"
#include "keygate/keys/capture.h"
#include "keygate/keys/mint.h"
#include "keygate/keys/type_definition.h"

#define RECALL_PATIENCE (15 * SECOND)

bool input_expiry(struct call *call, millis *expires)
{
    struct slice text = input_bytes(call, "expires");
    millis duration;
    if (!text.ptr)
        return true;
    if (slice_equal_nocase(text, SLICE("never")))
        *expires = NEVER;
    else if (duration_parse(text, &duration))
        *expires = call->now + duration;
    else if (!time_parse(text, expires) || *expires <= 0)
        return CHANGE_FAIL(
            &call->change, CHANGE_INVALID,
            "the expiry '%s' is not a duration (30d), a time (2030-01-31T12:00:00Z) or 'never'", text.ptr);
    return true;
}

bool input_secret(struct call *call, struct secret_id *id)
{
    *id = (struct secret_id){ call->name, call->owner };
    return input_owner(call, call->owner) && scope_shape_secret(call);
}

struct stored_secret *secret_of(const struct call *call)
{
    return state_secret(call->state, secret_label(call->name, call->owner).text);
}

static const struct credential *credential_named(const struct call *call, const char *name)
{
    return call->state->policy ? policy_credential(call->state->policy, name) : NULL;
}

static json_t *view_problem(const struct call *call, const struct stored_secret *secret)
{
    const char *problem =
        !call->state->policy || secret_is_revoked(secret) ? NULL
        : secret_is_missing(secret)
            ? "the policy no longer gives it a source; `secret revoke` erases any token that is left"
        : secret_is_mistyped(secret) ? "it was stored for a 'type' that the policy no longer gives it"
                                     : fetcher_problem(&secret->fetcher);
    return problem ? view_text(slice_of(problem)) : json_null();
}

static json_t *view_recall(const struct fetcher *fetcher)
{
    const char *name = fetcher_recall_name(fetcher);
    bool has_failed = name && fetcher->recall.outcome == RECALL_FAILED;
    return json_pack("{ss? so?}", "provider", name, "provider_detail",
                     has_failed ? view_text(slice_of(fetcher->recall.problem.text)) : NULL);
}

json_t *view_secret(const struct call *call, const struct stored_secret *secret)
{
    const struct secret_record *record = &secret->record;
    const struct fetcher *fetcher = &secret->fetcher;
    const struct credential *credential = credential_named(call, record->name);
    bool has_token = credential && credential_mints(credential) && fetcher_can_send(fetcher, call->now);
    return json_pack(
        "{ss so ss sI so so so ss? ss? so so}", "name", record->name, "owner", view_owner(record->owner),
        "state", secret_state_name(call->state, secret, call->now), "version", (json_int_t)record->version,
        "added", view_time(record->added), "expires", view_time(record->expires), "last_use",
        view_time(secret->last_use), "type", credential ? credential_type_names[credential->type] : NULL,
        "source", credential ? key_source_name(credential->sourcing.from) : NULL, "token_expires",
        view_time(has_token ? fetcher->parts.expires : 0), "problem", view_problem(call, secret));
}

/* Other nodes must not wait for the lock meanwhile. */
void call_providers_alone(struct call *call)
{
    struct error error;
    if (call->control->workers || call->state->task_queues.own_requests == 0)
        return;
    fleet_unlock(call->control);
    if (!control_send_alone(call->control, &gateway_callbacks, RECALL_PATIENCE, &error))
        error_format(&call->change.warning, "the provider could not be called: %s", error.text);
    fleet_lock(call->control);
}

void output_recall(struct call *call, const struct stored_secret *secret)
{
    call_providers_alone(call);
    json_object_update_new(call->output, view_recall(&secret->fetcher));
}

static const char *what_it_takes(const struct credential *credential)
{
    return credential->minting.grant == GRANT_REFRESH_TOKEN ? "Refresh token"
                                                            : type_definition(credential->type)->prompt;
}

bool handle_credential_show(struct call *call)
{
    struct secret_id id;
    if (!input_secret(call, &id))
        return false;
    const struct credential *credential = credential_named(call, call->name);
    const struct stored_secret *secret = secret_of(call);
    bool logs_in = credential && credential->sourcing.from == FROM_STORE &&
                   credential->minting.grant == GRANT_REFRESH_TOKEN;
    if (!credential)
        return CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND, "the policy has no credential named '%s'",
                           call->name);
    output(call, "type", json_string(credential_type_names[credential->type]));
    output(call, "source", json_string(key_source_name(credential->sourcing.from)));
    output(call, "env", view_texts(credential->variables));
    output(call, "takes", json_string(what_it_takes(credential)));
    output(call, "redirect_login", json_boolean(logs_in && credential->minting.auth_url));
    output(call, "device_login", json_boolean(logs_in && credential->minting.device_url));
    json_object_update_new(call->output,
                           secret ? view_recall(&secret->fetcher) : view_recall(&(struct fetcher){ 0 }));
    return true;
}

static bool output_secret(struct call *call)
{
    json_object_update_new(call->output, view_secret(call, secret_of(call)));
    output_streams_cut(call);
    return true;
}

bool handle_secret_add(struct call *call)
{
    millis expires = NEVER;
    struct secret_id id;
    return input_name(call, "name", NULL, call->name) && input_secret(call, &id) &&
           scope_check_new_key(call) && input_expiry(call, &expires) &&
           change_secrets_add(call->control, &call->change,
                              &(struct new_key){ id, input_bytes(call, "value") }, 1, expires) &&
           output_secret(call);
}

bool handle_secret_rotate(struct call *call)
{
    millis expires = EXPIRY_UNCHANGED;
    struct secret_id id;
    return input_secret(call, &id) && scope_check_new_key(call) && input_expiry(call, &expires) &&
           change_secret_rotate(call->control, &call->change, id, input_bytes(call, "value"), expires,
                                json_is_true(json_object_get(call->input, "cut"))) &&
           output_secret(call);
}

bool handle_secret_revoke(struct call *call)
{
    struct secret_id id;
    if (!input_secret(call, &id) || !change_secret_revoke(call->control, &call->change, id))
        return false;
    output_recall(call, secret_of(call));
    output(call, "may_be_valid_at_provider", json_true());
    return output_secret(call);
}

static void note_holder(const struct call *call, json_t *by_label, const struct sandbox *sandbox,
                        const char *credential)
{
    const struct stored_secret *secret = state_secret_for(call->state, sandbox, credential);
    json_t *holders = secret ? json_object_get(by_label, secret->label.text) : NULL;
    struct slice last = slice_of_json(json_array_get(holders, json_array_size(holders) - 1));
    if (holders && !slice_equal(last, slice_of(sandbox->record.name)) &&
        !sandbox_has_lost(call->state, sandbox, credential))
        json_array_append_new(holders, json_string(sandbox->record.name));
}

/* Fills in an array for each label. */
static void find_holders(const struct call *call, json_t *by_label)
{
    const struct policy *policy = call->state->policy;
    LIST_EACH(each, &call->state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(each, struct sandbox, link);
        const struct profile *profile = policy ? policy_profile(policy, sandbox->record.profile) : NULL;
        if (!profile || !sandbox_is_live(sandbox, call->now) || !scope_has_sandbox(call, sandbox))
            continue;
        for (size_t i = 0; i < profile->credentials.count; i++)
            note_holder(call, by_label, sandbox, profile->credentials.items[i]->name);
        LIST_EACH(link, &sandbox->captured)
            note_holder(call, by_label, sandbox, CONTAINER_OF(link, struct captured, link)->credential);
    }
}

bool handle_secret_list(struct call *call)
{
    json_t *secrets = json_array(), *holders = json_object();
    control_refresh_usage(call->control, TOPIC_SECRET);
    LIST_EACH(link, &call->state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (!scope_has_secrets_of(call, secret->record.owner))
            continue;
        json_t *view = view_secret(call, secret);
        json_object_set_new(view, "sandboxes", json_array());
        json_object_set(holders, secret->label.text, json_object_get(view, "sandboxes"));
        json_array_append_new(secrets, view);
    }
    find_holders(call, holders);
    json_decref(holders);
    output(call, "secrets", secrets);
    return true;
}
