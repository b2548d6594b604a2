/* type = oauth2. Its settings are a struct minting, since `keygate secret login` needs them all too. */
#include "keys/provider/call.h"

#include "keygate/base/encoding.h"
#include "keygate/keys/type_definition.h"

static void read_grant(struct loader *loader, struct slice value, void *field)
{
    size_t chosen =
        loader_choose(loader, value, (const char *const[]){ "refresh_token", "client_credentials", NULL });
    ((struct minting *)field)->grant = chosen == 0 ? GRANT_REFRESH_TOKEN : GRANT_CLIENT_CREDENTIALS;
}

static void read_client_auth(struct loader *loader, struct slice value, void *field)
{
    *(bool *)field = loader_choose(loader, value, (const char *const[]){ "basic", "body", NULL }) == 1;
}

static void read_token_parameter(struct loader *loader, struct slice value, void *field)
{
    struct slice rest = value, name;
    if (!slice_take_until(&rest, '=', &name) || name.len == 0 || !slice_all(name, percent_is_unreserved))
        LOADER_ERROR(loader, "'%.*s' is not NAME=VALUE", SLICE_ARG(value));
    read_texts(loader, value, field);
}

static void finish(struct loader *loader, struct credential *credential)
{
    struct minting *settings = credential->settings;
    if (!ini_find(loader->section, SLICE("lifetime")))
        settings->lifetime = credential->minting.lifetime;
    if (settings->grant == GRANT_UNSTATED && (settings->auth_url || settings->device_url))
        settings->grant = GRANT_REFRESH_TOKEN;
    credential->minting = *settings;
}

static bool read_secret(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error)
{
    const struct minting *minting = &credential->minting;
    bool refreshes = minting->grant == GRANT_REFRESH_TOKEN;
    if (!object)
        return refreshes ? key_parts_set(parts, PART_REFRESH_TOKEN, text, "refresh token", error)
                         : key_parts_set(parts, PART_CLIENT_SECRET, text, "client secret", error);
    struct slice token =
        minting->grant == GRANT_CLIENT_CREDENTIALS ? SLICE("") : slice_at(object, "refresh_token");
    if (token.len == 0 && (refreshes || slice_at(object, "client_secret").len == 0))
        return FAIL(error, "the secret has no '%s'", refreshes ? "refresh_token" : "client_secret");
    return key_parts_set_if_given(parts, PART_REFRESH_TOKEN, token, "refresh token", error) &&
           key_parts_set_if_given(parts, PART_CLIENT_SECRET, slice_at(object, "client_secret"),
                                  "client secret", error);
}

/* RFC 6749, sections 4.4 and 6. A refresh names no scope, and so gets what was granted. */
static bool write_mint_request(const struct credential *credential, const struct secret *material,
                               const struct key_parts *parts, millis now, struct buffer *request)
{
    const struct minting *minting = &credential->minting;
    (void)material;
    (void)now;
    struct buffer form = { 0 };
    const struct secret *refresh_token = parts->items[PART_REFRESH_TOKEN];
    form_add(&form, "grant_type", refresh_token ? SLICE("refresh_token") : SLICE("client_credentials"));
    form_add_secret(&form, "refresh_token", refresh_token);
    if (!refresh_token)
        form_add_scopes(&form, minting);
    form_add_parameters(&form, minting);
    return oauth_write_call(minting, minting->token_url, &form, parts->items[PART_CLIENT_SECRET], request);
}

static bool read_answer(const struct mint_answer *answer, struct key_parts *minted, struct error *error)
{
    return mint_read_tokens(answer, "access_token", "refresh_token", minted, error);
}

#define AT(member) offsetof(struct minting, member)

static const struct key keys[] = {
    { "token_url", KEY_REQUIRED_SINGLE, read_provider_url, AT(token_url), NULL,
      "The `https://` URL at which tokens are minted." },
    { "client_id", KEY_REQUIRED_SINGLE, read_text, AT(client_id), NULL, "The client's id." },
    { "scopes", KEY_LIST, read_texts, AT(scopes), NULL,
      "The scopes to ask for, at login and with client credentials." },
    { "grant", KEY_SINGLE, read_grant, 0, "chosen by the secret",
      "`refresh_token` or `client_credentials`. With the first, or with an `auth_url` or `device_url`, a "
      "secret in plain text is the refresh token. Otherwise it is the client secret." },
    { "client_auth", KEY_SINGLE, read_client_auth, AT(sends_secret_in_body), "`basic`",
      "How the client secret is sent, `basic` or `body`. Use `body` for a provider that does not unescape a "
      "Basic login as RFC 6749 says." },
    { "token_param", KEY_LIST, read_token_parameter, AT(token_parameters), NULL,
      "`NAME=VALUE` pairs to send with each call for a token, such as `audience=https://api.crm.example`." },
    { "lifetime", KEY_SINGLE, read_duration, AT(lifetime), "`15m`",
      "How long a token lasts if its provider does not say." },
    { "auth_url", KEY_SINGLE, read_provider_url, AT(auth_url), NULL,
      "Where `secret login` sends the browser, for a redirect with PKCE." },
    { "device_url", KEY_SINGLE, read_provider_url, AT(device_url), NULL,
      "Where `secret login` starts the device flow." },
    { "revoke_url", KEY_SINGLE, read_provider_url, AT(revoke_url), NULL,
      "An RFC 7009 endpoint, which `secret revoke` calls once, waiting up to 15 seconds." },
    { 0 },
};

DEFINE_CREDENTIAL_TYPE(OAUTH2,
                       .description = "An OAuth 2 client's secret or refresh token, with which "
                                      "keygate gets access tokens.",
                       .prompt = "Client secret", .keys = keys, .size = sizeof(struct minting),
                       .finish = finish, .read_secret = read_secret, .write_mint_request = write_mint_request,
                       .read_answer = read_answer, .write_revocation = oauth_write_revocation);
