/* revoke --owner, bar list and bar lift */
#include "handlers.h"

static bool has_developer_token(const struct tokens *tokens, const char *owner, millis now)
{
    LIST_EACH(link, &tokens->named) {
        const struct token *token = CONTAINER_OF(link, struct token, link);
        const struct rights *rights = &token->record.rights;
        if (rights->role == ROLE_DEVELOPER && strcmp(rights->owner, owner) == 0 && token_is_live(token, now))
            return true;
    }
    return false;
}

/* With no valid policy, nobody can tell whether it trusts an issuer. */
bool owner_may_have_logins(struct call *call, const char *owner)
{
    const struct policy *policy = call->state->policy;
    struct change before = call->change;
    const struct tokens *tokens = require_tokens(call);
    call->change = before; /* the call goes ahead without them */
    return !policy || policy->identities.mappings.count > 0 ||
           (tokens && has_developer_token(tokens, owner, call->now));
}

/* It reports those that had not ended already. */
bool handle_owner_revoke(struct call *call)
{
    struct owner_revoking how = { .bars = flag_at(call->input, "bar"),
                                  .may_have_logins = owner_may_have_logins(call, call->name) };
    if (how.bars && role_of(call) != ROLE_ADMIN)
        return CALL_FAIL(call, 403, "--bar needs an admin's token");
    json_t *secrets = json_array();
    json_int_t sandboxes = 0;
    LIST_EACH(link, &call->state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        if (strcmp(secret->record.owner, call->name) == 0 && !secret_is_revoked(secret))
            json_array_append_new(secrets, json_string(secret->record.name));
    }
    LIST_EACH(link, &call->state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        sandboxes += strcmp(sandbox->record.owner, call->name) == 0 &&
                     sandbox_is_live_or_revivable(sandbox, call->now);
    }
    bool ok = change_owner_revoke(call->control, &call->change, call->name, how);
    call_providers_alone(call);
    struct revoked_owner owner = revoked_owners_find(&call->control->revoked_owners, call->name);
    output(call, "owner", json_string(call->name));
    output(call, "secrets", secrets);
    output(call, "sandboxes", json_integer(sandboxes));
    output(call, "barred", json_boolean(owner_is_barred(&owner)));
    output(call, "may_log_in",
           json_boolean(!owner_is_barred(&owner) && call->state->policy &&
                        call->state->policy->identities.mappings.count > 0));
    output_streams_cut(call);
    return ok;
}

bool handle_bar_list(struct call *call)
{
    json_t *bars = json_array();
    LIST_EACH(link, &call->control->revoked_owners.all) {
        const struct revoked_owner *owner = &CONTAINER_OF(link, struct revoked_owner_link, link)->record;
        if (owner_is_barred(owner))
            json_array_append_new(
                bars, json_pack("{ss so}", "owner", owner->name, "since", view_time(owner->barred)));
    }
    output(call, "bars", bars);
    return true;
}

bool handle_bar_lift(struct call *call)
{
    output(call, "owner", json_string(call->name));
    return change_bar_lift(call->control, &call->change, call->name);
}
