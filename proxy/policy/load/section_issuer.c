/* [issuer NAME] */
#include "loader.h"

#include "keygate/keys/oidc.h"

static void read_issuer_url(struct loader *loader, struct slice value, void *field)
{
    const struct issuer *twin = identities_find_issuer(&loader_policy(loader)->identities, value);
    if (!oidc_url_is_safe(value) || slice_has(value, '?'))
        LOADER_ERROR(loader, "'%.*s' is not an https:// URL with no query", SLICE_ARG(value));
    else if (twin)
        LOADER_ERROR(loader, "issuer '%s' has this URL too; list both audiences there", twin->name);
    read_text(loader, value, field);
}

static void read_tenant(struct loader *loader, struct slice value, void *field)
{
    struct claim_tests *tests = field;
    if (slice_equal_nocase(value, SLICE("private")))
        return;
    if (!slice_has(value, '=') || slice_has(value, '*')) {
        LOADER_ERROR(loader,
                     "'tenant' is 'private', or a claim and its exact value, as in repository_owner = acme");
        return;
    }
    read_claim_test(loader, value, tests);
    if (tests->count > 0 && !claim_test_narrows(&tests->items[0]))
        LOADER_ERROR(loader, "the claim '%s' is the same for every tenant", tests->items[0].claim);
}

static void read_jwks(struct loader *loader, struct slice value, void *field)
{
    struct issuer *issuer = field;
    if (slice_skip(&value, SLICE("file:")))
        read_path(loader, slice_trim(value), &issuer->jwks_file);
    else if (oidc_url_is_safe(value))
        read_text(loader, value, &issuer->jwks_url);
    else
        LOADER_ERROR(loader, "'jwks' is file:PATH or an https:// URL");
}

static void *begin_issuer(struct loader *loader, const char *name)
{
    struct issuer *issuer = arena_alloc(loader->arena, sizeof *issuer);
    if (issuer) {
        *issuer = (struct issuer){ .name = name, .url = "", .refresh = 5 * MINUTE, .outage = 12 * HOUR };
        ARENA_PUSH(loader->arena, &loader_policy(loader)->identities.issuers, (const struct issuer *)issuer);
    }
    return issuer;
}

static void end_issuer(struct loader *loader, void *object)
{
    struct issuer *issuer = object;
    if (issuer->client_id && !strings_contain(issuer->audiences, slice_of(issuer->client_id)))
        read_texts(loader, slice_of(issuer->client_id), &issuer->audiences);
    if (issuer->audiences.count == 0)
        LOADER_ERROR(
            loader,
            "issuer '%s' needs an 'audience' or a 'client_id', or tokens for other services would work here",
            issuer->name);
    if (!ini_find(loader->section, SLICE("tenant")))
        LOADER_ERROR(
            loader,
            "issuer '%s' needs a 'tenant': the claim that only your tokens have, as in 'tenant = repository_owner = acme', "
            "or 'tenant = private' if no outsider can get its tokens",
            issuer->name);
    if (!issuer->client_id && (issuer->public_secret || issuer->scopes.count > 0 || issuer->login_port))
        LOADER_ERROR(loader, "'scope', 'public_secret' and 'login_port' go with 'client_id'");
    if (issuer->login_port > UINT16_MAX)
        LOADER_ERROR(loader, "'login_port' is from 1 to 65535");
    if (issuer->refresh < SECOND)
        LOADER_ERROR(loader, "'refresh' is at least 1s");
}

#define AT(member) offsetof(struct issuer, member)

static const struct key keys[] = {
    { "url", KEY_REQUIRED_SINGLE, read_issuer_url, AT(url), NULL, "Exactly what its tokens have as `iss`." },
    { "audience", KEY_LIST, read_texts, AT(audiences), NULL,
      "What a token must have in `aud`. This or `client_id` is required. Choose one that no other service takes." },
    { "tenant", KEY_SINGLE, read_tenant, AT(tenant), NULL,
      "Required. The claim that only your tokens have, as in `repository_owner = acme`; or `private` if no outsider can get a token." },
    { "client_id", KEY_SINGLE, read_text, AT(client_id), NULL,
      "The provider's public client for `keygate login`. It counts as an audience." },
    { "scope", KEY_LIST, read_texts, AT(scopes),
      "`openid`, and of `email`, `profile`, `groups` and `offline_access` those that the provider lists",
      "What `keygate login` asks for." },
    { "public_secret", KEY_SINGLE, read_text, AT(public_secret), NULL,
      "For a provider that gives even a desktop client a secret. Anyone who reaches the admin port is told it." },
    { "login_port", KEY_SINGLE, read_count, AT(login_port), "any that is free",
      "The laptop's port for the redirect, if the provider wants a fixed one." },
    { "trust_email", KEY_SINGLE, read_flag, AT(trusts_email), "`no`",
      "Believe `email` in a token that has no `email_verified`. Only if users cannot set their own address." },
    { "trust_iat", KEY_SINGLE, read_flag, AT(trusts_iat), "`no`",
      "Take a token with no `auth_time` for a new login. An owner who was revoked then gets back in with such a token, and so does a thief of their refresh token." },
    { "jwks", KEY_SINGLE, read_jwks, 0, "what discovery says",
      "Where its keys are: an https:// URL, or `file:PATH`." },
    { "ca", KEY_SINGLE, read_path, AT(ca), "the system's roots and `upstream_ca`",
      "A file of the only roots to trust when its keys are fetched." },
    { "refresh", KEY_SINGLE, read_duration, AT(refresh), "`5m`", "How often its keys are read again." },
    { "outage", KEY_SINGLE, read_duration, AT(outage), "`12h`",
      "How much longer the last keys serve while they cannot be read." },
    { 0 },
};

const struct section_kind issuer_section = {
    .name = "issuer",
    .heading = "[issuer NAME]",
    .description =
        "An OpenID Connect issuer whose tokens the admin port takes. A token has no rights until an `[identity]` fits it.",
    .keys = keys,
    .begin = begin_issuer,
    .end = end_issuer,
};
