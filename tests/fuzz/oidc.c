/* A key set, a token's header, its claims and its signature, each on a line. The whole is also read as a
 * token. */
#include "fuzz.h"

#include "keygate/keys/oidc.h"

static const struct identities *identities(void)
{
    static struct policy *policy;
    struct diagnostics diagnostics = { 0 };
    if (!policy)
        policy =
            policy_compile("/fuzz.ini",
                           SLICE("[profile default]\ndefault = deny\n"
                                 "[issuer a]\nurl = https://a.test\naudience = keygate\ntenant = private\n"
                                 "[identity people]\nissuer = a\ndomain = a.test\nrole = developer\n"
                                 "owner = {user}\nprofile = team-{groups}\nset = who={sub}\n"
                                 "[identity pods]\nissuer = a\nclaim = /k/ns = a*\nrole = developer\n"
                                 "owner = k8s-{/k/ns}.{sub}\nprofile = default\n"),
                           &diagnostics);
    diagnostics_free(&diagnostics);
    HOLDS(policy);
    return &policy->identities;
}

static void check_mapping(const json_t *claims)
{
    struct bearer bearer;
    struct error error;
    if (!identities_map(identities(), identities()->issuers.items[0], claims, ROLES, &bearer, &error))
        return;
    HOLDS(name_is_valid(slice_of(bearer.owner)) && strcmp(bearer.owner, bearer.rights.owner) == 0);
    bool is_pod = strcmp(bearer.mapping->name, "pods") == 0;
    HOLDS(is_pod == slice_starts_with(slice_of(bearer.owner), SLICE("k8s-")));
    for (struct slice rest = slice_of(bearer.rights.profiles); !is_pod && rest.len > 0;)
        HOLDS(slice_starts_with(slice_next(&rest, ','), SLICE("team-")));
    struct slice values = slice_of(bearer.rights.values);
    slice_next(&values, '\n');
    HOLDS(values.len == 0);
}

static void check_token(struct slice text, const struct oidc_keys *keys)
{
    struct oidc_token token;
    if (!oidc_token_read(exact(text), &token)) {
        struct slice algorithm = slice_at(token.header, "alg");
        HOLDS(token.signature.len > 0 && algorithm.len == 5 && !slice_starts_with(algorithm, SLICE("HS")));
        HOLDS(oidc_token_verify(&token, keys) != SIGNATURE_GOOD || keys->count > 0);
        HOLDS(oidc_token_check_claims(&token, DAY) || oidc_token_time(&token, "exp") > DAY - OIDC_LEEWAY);
        HOLDS(!oidc_token_is_for(&token, ""));
        check_mapping(token.claims);
    }
    oidc_token_free(&token);
}

void fuzz_oidc(struct slice input)
{
    struct oidc_keys keys = { .count = 0 };
    struct error error;
    struct buffer *text = scratch();
    check_token(input, &keys);
    json_t *document = view_parse(take_part(&input, SLICE("\n")), 0, NULL);
    HOLDS(oidc_keys_read(document, &keys, &error) || keys.count == 0);
    HOLDS(!oidc_check_discovery(document, "https://a.test", &error) ||
          text_is(document, "issuer", "https://a.test"));
    json_decref(document);
    for (int part = 0; part < 2; part++) {
        base64url_encode(take_part(&input, SLICE("\n")), text);
        buffer_add_byte(text, '.');
    }
    base64url_encode(input, text);
    check_token(buffer_slice(text), &keys);
    oidc_keys_free(&keys);
}
