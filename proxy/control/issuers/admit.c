/* Whether an issuer's token is taken, and as whom. No claim is believed or logged before the signature. */
#include "internal.h"

#include "keygate/os/clock.h"

#include <stdio.h>

enum { EMAIL_MAX = 254 };

static enum token_verdict refuse(struct error *cause, const char *why)
{
    error_format(cause, "%s", why);
    return TOKEN_REFUSED;
}

/* With the lock. There are no `keys` until the control thread has seen the issuer, and begun to fetch them.
 */
static bool must_wait(struct control *control, struct issuer_keys *keys, uint64_t *awaited_fetch)
{
    if (!keys)
        return true;
    if (*awaited_fetch == 0 && issuer_keys_ask(control, keys))
        *awaited_fetch = keys->fetches_ended + 1;
    return keys->fetches_ended < *awaited_fetch;
}

/* With the lock. */
static enum token_verdict check_signature(struct control *control, const struct issuer *issuer,
                                          const struct oidc_token *jwt, uint64_t *awaited_fetch,
                                          struct error *cause)
{
    struct issuer_keys *keys = issuer_keys_of(control->issuers, issuer);
    bool has_keys =
        keys && keys->fetched && clock_since_boot() - keys->fetched < issuer->refresh + issuer->outage;
    enum oidc_signature signature = has_keys ? oidc_token_verify(jwt, &keys->keys) : SIGNATURE_UNKNOWN_KEY;
    if (signature == SIGNATURE_GOOD)
        return TOKEN_TAKEN;
    bool may_be_new_key = signature == SIGNATURE_UNKNOWN_KEY || !json_object_get(jwt->header, "kid");
    if (may_be_new_key && awaited_fetch && must_wait(control, keys, awaited_fetch))
        return TOKEN_AWAITS_KEYS;
    if (signature == SIGNATURE_WRONG_KIND)
        return refuse(cause, "its algorithm does not suit the issuer's key");
    if (signature == SIGNATURE_BAD)
        return refuse(cause, "its signature is wrong");
    if (has_keys)
        return refuse(cause, "it is signed by a key that the issuer does not publish");
    error_format(cause, "the keys of its issuer cannot be had; `keygate status` on the server says why");
    return TOKEN_LACKS_KEYS;
}

/* A person's subject is often a number, so their address is added. */
static void name_actor(const struct issuer *issuer, const json_t *claims, struct token_actor *actor)
{
    struct slice subject = slice_head(slice_at(claims, "sub"), OIDC_SUBJECT_MAX);
    struct slice email = issuer_verified_email(issuer, claims);
    if (!slice_is_printable(subject))
        subject = SLICE("");
    if (email.len > 0 && email.len <= EMAIL_MAX && slice_is_printable(email) && !slice_equal(email, subject))
        snprintf(actor->text, sizeof actor->text, "oidc:%s:%.*s (%.*s)", issuer->name, SLICE_ARG(subject),
                 SLICE_ARG(email));
    else
        snprintf(actor->text, sizeof actor->text, "oidc:%s:%.*s", issuer->name, SLICE_ARG(subject));
}

static bool is_for_us(const struct issuer *issuer, const struct oidc_token *jwt)
{
    for (size_t i = 0; i < issuer->audiences.count; i++) {
        if (oidc_token_is_for(jwt, issuer->audiences.items[i]))
            return true;
    }
    return false;
}

/* Whether it was given to the client of `keygate login`, whose tokens can be refreshed. */
static bool is_of_login_client(const struct issuer *issuer, const struct oidc_token *jwt)
{
    const char *client = issuer->client_id;
    return client && (oidc_token_is_for(jwt, client) || text_is(jwt->claims, "azp", client) ||
                      text_is(jwt->claims, "client_id", client));
}

/* A refreshed token has a new `iat`. Only its `auth_time` tells of the login that it came from. */
static millis time_of_login(const struct issuer *issuer, const struct oidc_token *jwt,
                            const struct shown_token *shown)
{
    millis authenticated = oidc_token_time(jwt, "auth_time");
    millis earliest = millis_min(oidc_token_time(jwt, "iat"), shown->logged_in);
    if (authenticated)
        return millis_min(authenticated, earliest);
    return is_of_login_client(issuer, jwt) && !issuer->trusts_iat ? LOGIN_UNDATED : earliest;
}

static enum token_verdict check_claims(struct control *control, const struct identities *identities,
                                       const struct issuer *issuer, const struct oidc_token *jwt,
                                       const struct shown_token *shown, struct token *token,
                                       struct error *cause)
{
    struct token_identity *identity = &token->identity;
    struct bearer bearer;
    name_actor(issuer, jwt->claims, &identity->actor);
    const char *fault =
        is_for_us(issuer, jwt) ? oidc_token_check_claims(jwt, clock_wall()) : "it is for another audience";
    if (fault)
        return refuse(cause, fault);
    if (!identities_map(identities, issuer, jwt->claims, shown->role, &bearer, cause))
        return TOKEN_REFUSED;
    identity->logged_in = time_of_login(issuer, jwt, shown);
    fault = revoked_owners_refuse(&control->revoked_owners, bearer.owner, identity->logged_in);
    if (fault)
        return refuse(cause, fault);
    memcpy(identity->owner, bearer.owner, NAME_SIZE);
    snprintf(identity->mapping, NAME_SIZE, "%s", bearer.mapping->name);
    token->record.rights = bearer.rights;
    token->record.created = oidc_token_time(jwt, "iat");
    token->record.expires = oidc_token_time(jwt, "exp") + OIDC_LEEWAY;
    return TOKEN_TAKEN;
}

static enum token_verdict judge(struct control *control, const struct identities *identities,
                                const struct issuer *issuer, const struct oidc_token *jwt,
                                const struct shown_token *shown, struct token *token, struct error *cause)
{
    if (!issuer)
        return refuse(cause, "its issuer is not one that the policy trusts");
    pthread_mutex_lock(&control->issuers->lock);
    enum token_verdict verdict = check_signature(control, issuer, jwt, shown->awaited_fetch, cause);
    pthread_mutex_unlock(&control->issuers->lock);
    return verdict == TOKEN_TAKEN ? check_claims(control, identities, issuer, jwt, shown, token, cause)
                                  : verdict;
}

enum token_verdict issuers_admit(struct control *control, const struct shown_token *shown,
                                 struct token *token, struct error *cause)
{
    *token = (struct token){ .kind = TOKEN_OIDC, .record.revoked = true };
    if (!control->issuers)
        return refuse(cause, "no issuer is trusted");
    workers_lock(control->workers);
    struct policy *policy = policy_hold(control->state.policy);
    workers_unlock(control->workers);

    struct oidc_token jwt;
    const char *fault = oidc_token_read(shown->text, &jwt);
    const struct issuer *issuer = identities_find_issuer(&policy->identities, slice_at(jwt.claims, "iss"));
    enum token_verdict verdict =
        fault ? refuse(cause, fault) : judge(control, &policy->identities, issuer, &jwt, shown, token, cause);
    token->record.revoked = verdict != TOKEN_TAKEN;
    if (shown->peer && verdict != TOKEN_TAKEN && verdict != TOKEN_AWAITS_KEYS)
        refusal_log_add(control->issuers, token->identity.actor.text, issuer ? issuer->name : NULL,
                        shown->peer, cause->text);
    oidc_token_free(&jwt);
    policy_free(policy);
    return verdict;
}
