/* How far the token of an approver, an issuer or a developer reaches. */
#include "handlers.h"

#include "keygate/base/encoding.h"
#include "keygate/policy/variables.h"

#include <stdio.h>

enum { DEVELOPER_SANDBOXES_MAX = 1000, NAME_HEAD_MAX = 38, NAME_HASH_SIZE = 12 };

const struct rights *rights_of(const struct call *call)
{
    static const struct rights local = { .role = ROLE_ADMIN };
    return call->requester->token ? &call->requester->token->record.rights : &local;
}

enum role role_of(const struct call *call)
{
    return rights_of(call)->role;
}

const char *scope_owner(const struct call *call)
{
    const struct rights *rights = rights_of(call);
    return rights->role == ROLE_DEVELOPER || rights->owner[0] ? rights->owner : NULL;
}

bool scope_has_profile(const struct call *call, const char *profile)
{
    return (role_of(call) != ROLE_ISSUER && role_of(call) != ROLE_DEVELOPER) ||
           rights_list_profile(rights_of(call), profile);
}

bool scope_has_sandbox(const struct call *call, const struct sandbox *sandbox)
{
    if (role_of(call) == ROLE_ISSUER)
        return sandbox && !sandbox->record.is_run && scope_has_profile(call, sandbox->record.profile);
    return !scope_owner(call) || (sandbox && strcmp(sandbox->record.owner, scope_owner(call)) == 0);
}

bool scope_has_secrets_of(const struct call *call, const char *owner)
{
    if (role_of(call) == ROLE_DEVELOPER)
        return strcmp(owner, scope_owner(call)) == 0;
    return role_of(call) == ROLE_ISSUER ? owner[0] != '\0' : role_of(call) != ROLE_APPROVER;
}

struct full_name {
    char text[NAME_SIZE];
};

/*
 * Each developer has names of their own, NAME.OWNER, so that none can take or test another's. The first dot
 * always ends NAME. A name that has a dot, or is too long, becomes HEAD..HASH, and no owner starts with a
 * dot.
 */
static struct full_name qualify(const char *name, const char *owner)
{
    struct full_name full;
    struct slice rest = slice_of(name), head = slice_next(&rest, '.');
    if (slice_equal(rest, slice_of(owner)) && slice_to_string(slice_of(name), full.text, NAME_SIZE))
        return full;
    if (!strchr(name, '.') && snprintf(full.text, NAME_SIZE, "%s.%s", name, owner) < NAME_SIZE)
        return full;
    struct digest digest = hmac(&(struct digest){ { 0 } }, owner, slice_of(name));
    char hash[2 * NAME_HASH_SIZE + 1] = "";
    hex_encode(slice_head(digest_slice(&digest), NAME_HASH_SIZE), hash);
    snprintf(full.text, NAME_SIZE, "%.*s..%s", SLICE_ARG(slice_head(head, NAME_HEAD_MAX)), hash);
    return full;
}

struct sandbox *scope_find_sandbox(const struct call *call, const char *name)
{
    if (role_of(call) != ROLE_DEVELOPER)
        return state_sandbox(call->state, name);
    struct sandbox *sandbox = state_sandbox(call->state, qualify(name, scope_owner(call)).text);
    if (!scope_has_sandbox(call, sandbox))
        sandbox = state_sandbox(call->state, name);
    return scope_has_sandbox(call, sandbox) ? sandbox : NULL;
}

static bool impose_owner(struct call *call, char owner[NAME_SIZE])
{
    if (owner[0] && strcmp(owner, scope_owner(call)) != 0)
        return CALL_FAIL(call, 403, "you act as the owner '%s', and no other; leave --owner out",
                         scope_owner(call));
    memcpy(owner, rights_of(call)->owner, NAME_SIZE);
    return true;
}

/* A fixed value that the profile has no use for is left out. */
static bool impose_values(struct call *call, struct sandbox_record *wanted)
{
    const struct profile *profile = policy_profile(call->state->policy, wanted->profile);
    for (struct slice rest = slice_of(rights_of(call)->values); profile && rest.len > 0;) {
        struct slice line = slice_next(&rest, '\n'), value = line, name = slice_next(&value, '=');
        struct slice given = values_find(buffer_slice(&call->values), name);
        struct error unused;
        if (given.len > 0 && !slice_equal(given, value))
            return CALL_FAIL(call, 403, "your value of '%.*s' is fixed, as '%.*s'", SLICE_ARG(name),
                             SLICE_ARG(value));
        if (given.len == 0 && profile_uses_all(profile, line, &unused) &&
            !values_add(&call->values, line, &call->change.error)) {
            call->change.result = CHANGE_INVALID;
            return false;
        }
    }
    wanted->values = buffer_slice(&call->values);
    return true;
}

static millis max_ttl(const struct call *call)
{
    return rights_of(call)->max_ttl ? rights_of(call)->max_ttl : DEVELOPER_TTL;
}

bool scope_check_ttl(struct call *call, millis ttl)
{
    return role_of(call) != ROLE_DEVELOPER || ttl <= max_ttl(call) ||
           CALL_FAIL(call, 403, "your sandboxes may have a --ttl of up to %s; renew one to keep it longer",
                     duration_format(max_ttl(call)).text);
}

static bool check_room(struct call *call, const char *name)
{
    size_t others = 0;
    LIST_EACH(link, &call->state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        others += scope_has_sandbox(call, sandbox) && sandbox_is_live_or_revivable(sandbox, call->now) &&
                  strcmp(sandbox->record.name, name) != 0;
    }
    return others < DEVELOPER_SANDBOXES_MAX ||
           CHANGE_FAIL(&call->change, CHANGE_REFUSED,
                       "you have %d live sandboxes, which is the most; revoke some", DEVELOPER_SANDBOXES_MAX);
}

/* Only an admin ends a pause, so ending the sandbox must not free its name. */
static bool check_not_paused(struct call *call, const char *name)
{
    const struct sandbox *known = state_sandbox(call->state, name);
    if (!scope_has_sandbox(call, known) || sandbox_is_live(known, call->now))
        return true;
    return !(known->record.paused || known->is_quarantined) ||
           CHANGE_FAIL(&call->change, CHANGE_REFUSED,
                       "sandbox '%s' is paused; an admin can end that with `keygate resume %s`", name, name);
}

static bool shape_for_developer(struct call *call, struct sandbox_record *wanted)
{
    struct slice profiles = slice_of(rights_of(call)->profiles);
    if (!input_text(call, "profile") && !scope_has_profile(call, wanted->profile))
        snprintf(wanted->profile, NAME_SIZE, "%.*s", (int)strcspn(profiles.ptr, ","), profiles.ptr);
    if (!scope_has_profile(call, wanted->profile))
        return CALL_FAIL(call, 403, "you may not use the profile '%s'; yours are %s", wanted->profile,
                         profiles.ptr);
    const struct sandbox *known = state_sandbox(call->state, wanted->name);
    bool is_hashed_already = strstr(wanted->name, "..") && scope_has_sandbox(call, known);
    struct full_name full = qualify(wanted->name, scope_owner(call));
    if (!is_hashed_already)
        memcpy(wanted->name, full.text, NAME_SIZE);
    if (input_text(call, "ttl") && !scope_check_ttl(call, wanted->ttl))
        return false;
    if (!wanted->is_run)
        wanted->ttl = millis_min(wanted->ttl, max_ttl(call));
    return impose_owner(call, wanted->owner) && impose_values(call, wanted) &&
           check_not_paused(call, wanted->name) && check_room(call, wanted->name);
}

bool scope_shape_sandbox(struct call *call, struct sandbox_record *wanted)
{
    if (role_of(call) == ROLE_DEVELOPER && !shape_for_developer(call, wanted))
        return false;
    if (!scope_has_profile(call, wanted->profile))
        return CALL_FAIL(call, 403, "this token may not make sandboxes of profile '%s'", wanted->profile);
    /* Commands that name the old one would otherwise reach the new one. */
    const struct sandbox *namesake = state_sandbox(call->state, wanted->name);
    return !namesake || scope_has_sandbox(call, namesake) ||
           CALL_FAIL(call, 403, "sandbox '%s' is not one that this token could have made", wanted->name);
}

static bool has_fixed_values(const struct call *call, struct slice values)
{
    for (struct slice rest = slice_of(rights_of(call)->values); rest.len > 0;) {
        struct slice fixed = slice_next(&rest, '\n'), name = slice_next(&fixed, '=');
        struct slice value = values_find(values, name);
        if (value.len > 0 && !slice_equal(value, fixed))
            return false;
    }
    return true;
}

bool scope_check_use(struct call *call, const struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;
    return role_of(call) != ROLE_DEVELOPER ||
           (scope_has_profile(call, record->profile) && has_fixed_values(call, record->values) &&
            !record->has_source) ||
           CALL_FAIL(call, 403, "sandbox '%s' has rights that you could not have given it", record->name);
}

static bool is_in_own_profile(const struct call *call, const struct credential *credential)
{
    const struct policy *policy = call->state->policy;
    for (size_t i = 0; i < policy->profiles.count; i++) {
        const struct profile *profile = policy->profiles.items[i];
        if (scope_has_profile(call, profile->name) && credentials_contain(profile->credentials, credential))
            return true;
    }
    return false;
}

/* The credential that the call names, if a developer may have a key of it. Otherwise NULL. */
static const struct credential *own_credential(const struct call *call)
{
    const struct credential *credential =
        call->state->policy ? policy_credential(call->state->policy, call->name) : NULL;
    return credential && credential->is_per_owner && is_in_own_profile(call, credential) ? credential : NULL;
}

static bool refuse_credential(struct call *call)
{
    return CALL_FAIL(call, 403, "none of your profiles has a credential '%s' with a key for each owner",
                     call->name);
}

bool scope_shape_secret(struct call *call)
{
    if (role_of(call) == ROLE_DEVELOPER)
        return impose_owner(call, call->owner) &&
               (secret_of(call) || own_credential(call) || refuse_credential(call));
    return scope_has_secrets_of(call, call->owner) ||
           CALL_FAIL(call, 403, "an issuer's token is only for secrets that have an --owner");
}

/* A shared credential of the caller's profiles that has a host in common with `own`; or NULL. */
static const struct credential *shared_neighbour(const struct call *call, const struct credential *own)
{
    struct credentials all = call->state->policy->credentials;
    for (size_t i = 0; i < all.count; i++) {
        const struct credential *other = all.items[i];
        if (!other->is_per_owner && !credential_is_captured(other) && is_in_own_profile(call, other) &&
            host_patterns_share_a_name(&own->hosts, &other->hosts))
            return other;
    }
    return NULL;
}

/*
 * A host's keys are all masked in its responses. Whoever chooses one of them can make it overlap the echo of
 * another, and learn from the mask's length whether a guess at the next character is right.
 */
bool scope_check_new_key(struct call *call)
{
    if (role_of(call) != ROLE_DEVELOPER)
        return true;
    const struct credential *credential = own_credential(call);
    if (!credential)
        return refuse_credential(call);
    const struct credential *shared = shared_neighbour(call, credential);
    return !shared ||
           CALL_FAIL(call, 403,
                     "'%s' has a host in common with the shared credential '%s', which you can also "
                     "use; an admin must store your key, or take one of the two out of your profiles",
                     call->name, shared->name);
}
