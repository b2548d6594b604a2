#include "keygate/control/standing.h"

#include "keygate/net/dial.h"
#include "keygate/net/socket.h"

bool sandbox_awaits_renewal(const struct sandbox *sandbox, millis now)
{
    const struct sandbox_record *record = &sandbox->record;
    return record->is_remote && now >= sandbox->lease_until && !record->revoked && now < record->expires;
}

static bool has_ended(const struct sandbox *sandbox, millis now)
{
    if (sandbox->record.is_remote)
        return now >= sandbox->lease_until;
    return sandbox->record.is_run && !sandbox->tally;
}

bool sandbox_is_live(const struct sandbox *sandbox, millis now)
{
    return !sandbox->record.revoked && !has_ended(sandbox, now) && now < sandbox->record.expires;
}

bool sandbox_is_live_or_revivable(const struct sandbox *sandbox, millis now)
{
    return sandbox_is_live(sandbox, now) || sandbox_awaits_renewal(sandbox, now);
}

bool sandbox_runs_elsewhere(const struct sandbox *sandbox, millis now)
{
    return sandbox->record.is_elsewhere && !sandbox->record.revoked && now < sandbox->record.expires;
}

static struct sandbox *find_by_source(const struct state *state, const struct ip *peer)
{
    LIST_EACH(link, &state->by_source) {
        struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, index.by_source);
        if (cidr_contains(&sandbox->record.source, peer))
            return sandbox;
    }
    return NULL;
}

struct sandbox *standing_identify(const struct state *state, struct slice login, const struct ip *peer,
                                  millis now)
{
    struct sandbox *resident = find_by_source(state, peer);
    if (login.len == 0)
        return resident;

    struct slice name = slice_next(&login, ':');
    struct sandbox *sandbox = state_sandbox_by_code(state, login);
    if (!sandbox || !minted_equal(&sandbox->token, login) ||
        !slice_equal(name, slice_of(sandbox->record.name)))
        return NULL;
    if (sandbox->record.has_source && !cidr_contains(&sandbox->record.source, peer))
        return NULL;
    return !resident || resident == sandbox || !sandbox_is_live(resident, now) ? sandbox : NULL;
}

struct sandbox *standing_identify_run(const struct state *state, struct slice login)
{
    struct sandbox *sandbox = state_sandbox_by_code(state, login);
    if (!sandbox || !sandbox->record.is_remote)
        return NULL;
    struct minted expected = sandbox_run_login(sandbox);
    return minted_equal(&expected, login) ? sandbox : NULL;
}

struct refusal standing_of_drafts(const struct state *state, const struct sandbox *sandbox)
{
    if (sandbox->record.revoked)
        return REFUSE(SANDBOX_REVOKED, "this sandbox has been revoked");
    if (!state_has_lease(state))
        return REFUSE(STORE_UNAVAILABLE,
                      "this node has lost touch with the store, and may have missed a revocation");
    if (sandbox->record.paused || sandbox->is_quarantined)
        return REFUSE(PAUSED, "this sandbox is paused");
    return named_link_find(&state->paused, PAUSE_ALL) ? REFUSE(PAUSED, "all traffic is paused") : NO_REFUSAL;
}

struct refusal standing_of_sandbox(const struct state *state, const struct sandbox *sandbox, millis now)
{
    if (sandbox->record.revoked || sandbox_is_live(sandbox, now))
        return standing_of_drafts(state, sandbox);
    return REFUSE(SANDBOX_EXPIRED,
                  has_ended(sandbox, now) ? "this sandbox's command has ended" : "this sandbox has expired");
}

static bool has_lost(const struct sandbox *sandbox, const struct stored_secret *secret,
                     const char *credential)
{
    return (secret && (secret_is_revoked(secret) ||
                       sandbox_record_serial(&sandbox->record) <= secret->record.revoked_through)) ||
           named_link_find(&sandbox->withdrawn, credential);
}

bool sandbox_has_lost(const struct state *state, const struct sandbox *sandbox, const char *credential)
{
    return has_lost(sandbox, state_secret_for(state, sandbox, credential), credential);
}

bool secret_is_missing(const struct stored_secret *secret)
{
    return secret->record.is_sourced && !secret->fetcher.is_elsewhere;
}

bool secret_is_mistyped(const struct stored_secret *secret)
{
    return secret->record.is_material && !secret->fetcher.is_used && !secret->fetcher.is_elsewhere;
}

static bool has_run_dry(const struct stored_secret *secret, millis now)
{
    return secret->fetcher.is_failing && !fetcher_can_send(&secret->fetcher, now);
}

struct refusal standing_of_credential(const struct state *state, const struct sandbox *sandbox,
                                      const char *credential, millis now, struct stored_secret **secret)
{
    *secret = state_secret_for(state, sandbox, credential);
    if (has_lost(sandbox, *secret, credential))
        return REFUSE(CREDENTIAL_REVOKED, "its key has been revoked");
    if (!*secret || secret_is_missing(*secret))
        return REFUSE(CREDENTIAL_MISSING, "no key is stored for its credential");
    if (now >= (*secret)->record.expires)
        return REFUSE(CREDENTIAL_EXPIRED, "its key has expired");
    if (named_link_find(&state->paused, credential))
        return REFUSE(PAUSED, "its key is paused");
    return secret_is_mistyped(*secret) ? UNAVAILABLE : NO_REFUSAL;
}

struct refusal standing_of_new_use(const struct state *state, const struct sandbox *sandbox,
                                   const char *credential, millis now)
{
    struct stored_secret *secret;
    struct refusal refusal = standing_of_credential(state, sandbox, credential, now, &secret);
    return !refusal.code && has_run_dry(secret, now) ? UNAVAILABLE : refusal;
}

struct swap_input swap_input_for(const struct state *state, const struct sandbox *sandbox,
                                 const struct request *request, struct slice body, struct verdict *verdict)
{
    return (struct swap_input){
        .request = request,
        .body = body,
        .identity = sandbox ? &sandbox->identity : NULL,
        .known = state->policy->credentials,
        .permitted = verdict_credentials(verdict),
        .captured = sandbox ? &sandbox->captured : NULL,
        .capturing = verdict->capture,
        .index = &state->policy->credential_index,
    };
}

struct refusal standing_of_swap(const struct state *state, const struct sandbox *sandbox,
                                const struct request *request, struct slice body, struct verdict *verdict,
                                millis now)
{
    struct identity nobody = identity_from_seed(&(struct digest){ { 0 } });
    struct swap_input input = swap_input_for(state, sandbox, request, body, verdict);
    if (!sandbox)
        input.identity = &nobody;
    struct swap swap = { 0 };
    bool too_large =
        body.len > state->policy->settings.max_inspect && credentials_need_body(input.known, request, body);
    struct refusal refusal = too_large ? BODY_TOO_LARGE : swap_plan(&input, &swap);
    for (size_t i = 0; sandbox && !refusal.code && i < swap.count; i++) {
        struct stored_secret *secret;
        refusal = standing_of_credential(state, sandbox, swap.credentials[i], now, &secret);
    }
    swap_free(&swap);
    return refusal;
}

unsigned sandbox_connection_limit(const struct state *state, const struct sandbox *sandbox)
{
    enum { WITHOUT_PROFILE = 64 }; /* so that its clients can connect, and hear that the profile is gone */
    const struct profile *profile = policy_profile(state->policy, sandbox->record.profile);
    return profile ? profile->max_connections : WITHOUT_PROFILE;
}

struct candidate standing_of_address(const struct state *state, const struct origin *origin,
                                     const struct endpoint *endpoint)
{
    struct candidate candidate = { .endpoint = *endpoint, .whose = geo_lookup(state->geo, &endpoint->ip) };
    const struct pin *pin = policy_pin(state->policy, origin);
    struct route pinned;
    pinned.count = 0;
    if (pin)
        route_from_pin(pin, origin, &pinned);
    for (size_t i = 0; i < pinned.count; i++)
        candidate.pinned |= endpoint_equal(&pinned.items[i], endpoint);
    struct endpoints listeners = state_listeners(state);
    for (size_t i = 0; i < listeners.count; i++)
        candidate.is_ours |= socket_leads_to(endpoint, &listeners.items[i]);
    struct endpoints admin = state->policy->settings.admin.listen;
    if (state->admin_listener.port != 0 || admin.count > 0)
        candidate.is_ours |=
            socket_leads_to(endpoint, state->admin_listener.port != 0 ? &state->admin_listener : admin.items);
    return candidate;
}

const char *sandbox_state_name(const struct state *state, const struct sandbox *sandbox, millis now)
{
    if (sandbox_runs_elsewhere(sandbox, now))
        return standing_of_drafts(state, sandbox).code == REFUSAL_PAUSED ? "paused" : "active";
    if (sandbox_awaits_renewal(sandbox, now))
        return "asleep";
    enum refusal_code code = standing_of_sandbox(state, sandbox, now).code;
    return code == REFUSAL_SANDBOX_REVOKED   ? "revoked"
           : has_ended(sandbox, now)         ? "ended"
           : code == REFUSAL_SANDBOX_EXPIRED ? "expired"
           : code == REFUSAL_PAUSED          ? "paused"
                                             : "active";
}

const char *secret_state_name(const struct state *state, const struct stored_secret *secret, millis now)
{
    if (secret_is_revoked(secret) || now >= secret->record.expires)
        return secret_is_revoked(secret) ? "revoked" : "expired";
    if (named_link_find(&state->paused, secret->record.name))
        return "paused";
    bool is_unusable = state->policy && (secret_is_missing(secret) || secret_is_mistyped(secret));
    return is_unusable || has_run_dry(secret, now) ? "unavailable" : "active";
}

uint16_t sandbox_run_port(const struct sandbox *sandbox, const struct origin *origin)
{
    return sandbox->tally ? ports_destination(&sandbox->tally->ports, origin) : 0;
}
