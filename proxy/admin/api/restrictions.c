/* What each call that revokes or pauses will stop, worked out from memory alone. See stopgap.h. */
#include "routes.h"

#include "keygate/control/grants.h"
#include "keygate/control/stopgap.h"

#define KEY_REVOKED REFUSE(CREDENTIAL_REVOKED, "its key has been revoked")
#define SANDBOX_REVOKED REFUSE(SANDBOX_REVOKED, "this sandbox has been revoked")

static bool cover_sandbox(struct call *call, const char *name, struct stopgap *stopgap)
{
    struct sandbox *sandbox;
    if (!require_sandbox(call, name, &sandbox))
        return false;
    stopgap->sandbox_id = sandbox->record.id;
    return true;
}

static bool cover_named_credential(struct call *call, struct stopgap *stopgap)
{
    return !input_text(call, "credential") || input_name(call, "credential", NULL, stopgap->credential);
}

static bool cover_secret(const struct stored_secret *secret, struct stopgap *stopgap)
{
    stopgap->secret = secret;
    if (secret)
        memcpy(stopgap->credential, secret->record.name, NAME_SIZE);
    return secret != NULL;
}

static bool cover_pause(struct call *call, struct stopgap *stopgap)
{
    const char *name = input_text(call, "sandbox");
    stopgap->refusal = REFUSE(PAUSED, "it is being paused");
    if ((name != NULL) + (input_text(call, "credential") != NULL) + flag_at(call->input, "all") != 1)
        return false;
    return name ? cover_sandbox(call, name, stopgap) : cover_named_credential(call, stopgap);
}

static bool cover_sandbox_revoke(struct call *call, struct stopgap *stopgap)
{
    return cover_sandbox(call, call->name, stopgap) && cover_named_credential(call, stopgap);
}

static bool cover_secret_revoke(struct call *call, struct stopgap *stopgap)
{
    struct secret_id id;
    return input_secret(call, &id) && cover_secret(secret_of(call), stopgap);
}

static bool cover_owner_revoke(struct call *call, struct stopgap *stopgap)
{
    memcpy(stopgap->owner, call->name, NAME_SIZE);
    return !flag_at(call->input, "bar") || role_of(call) == ROLE_ADMIN;
}

static bool cover_identified(struct call *call, struct stopgap *stopgap)
{
    struct leak leak;
    if (!flag_at(call->input, "revoke") ||
        !identify_in_memory(call->state, input_bytes(call, "value"), &leak))
        return false;
    if (!leak.sandbox)
        return cover_secret(leak.secret, stopgap);
    stopgap->sandbox_id = leak.sandbox->record.id;
    memcpy(stopgap->credential, leak.credential, NAME_SIZE);
    return true;
}

static bool cover_grant_revoke(struct call *call, struct stopgap *stopgap)
{
    const struct grant *grant = grant_named(call->state, call->name);
    if (!grant || !scope_has_sandbox(call, state_sandbox_by_id(call->state, grant->sandbox_id)))
        return false;
    stopgap->grant_id = grant->id;
    return true;
}

static enum restriction cover(struct call *call, handler *handle, struct stopgap *stopgap)
{
    static const struct {
        handler *handle;
        bool (*cover)(struct call *call, struct stopgap *stopgap);
    } restrictions[] = {
        { handle_pause, cover_pause },
        { handle_sandbox_revoke, cover_sandbox_revoke },
        { handle_secret_revoke, cover_secret_revoke },
        { handle_owner_revoke, cover_owner_revoke },
        { handle_identify, cover_identified },
        { handle_grant_revoke, cover_grant_revoke },
    };
    for (size_t i = 0; i < COUNT_OF(restrictions); i++) {
        if (restrictions[i].handle == handle && restrictions[i].cover(call, stopgap))
            return RESTRICTION_WITH_STOPGAP;
    }
    /* A token carries no traffic, and a rotation must not refuse the requests that will get the new key. */
    bool restricts = handle == handle_token_revoke || handle == handle_logout ||
                     (handle == handle_secret_rotate && flag_at(call->input, "cut")) ||
                     (handle == handle_identify && flag_at(call->input, "revoke"));
    return restricts ? RESTRICTION_WITHOUT_STOPGAP : RESTRICTION_NONE;
}

enum restriction admin_stopgap_for(struct control *control, const struct admin_call *request,
                                   const struct requester *requester, struct stopgap *stopgap)
{
    struct call call = { .state = &control->state, .input = request->input, .requester = requester };
    const struct route_entry *route;
    workers_lock(control->workers);
    enum restriction restriction =
        route_find(&call, request, &route) ? cover(&call, route->handle, stopgap) : RESTRICTION_NONE;
    workers_unlock(control->workers);
    if (!stopgap->refusal.code)
        stopgap->refusal = stopgap->credential[0] ? KEY_REVOKED : SANDBOX_REVOKED;
    return restriction;
}
