/* type = google */
#include "keys/provider/call.h"
#include "keys/provider/jwt.h"

#include "keygate/keys/type_definition.h"

struct google_account {
    const char *token_url, *revoke_url, *subject;
    struct strings scopes;
};

static void finish(struct loader *loader, struct credential *credential)
{
    const struct google_account *account = credential->settings;
    struct minting *minting = &credential->minting;
    (void)loader;
    minting->token_url = account->token_url ? account->token_url : "https://oauth2.googleapis.com/token";
    minting->revoke_url = account->revoke_url;
    minting->scopes = account->scopes;
}

static bool read_secret(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error)
{
    (void)credential;
    (void)text;
    (void)parts;
    if (slice_at(object, "client_email").len > 0 && jwt_can_sign_with(slice_at(object, "private_key")))
        return true;
    return FAIL(
        error,
        "the secret is not a service account's key, with client_email and private_key; pipe in its .json file");
}

/* The secret, which read_secret() has passed. NULL if there is no memory. */
static json_t *parse_key_file(const struct secret *material)
{
    struct buffer plain = { 0 };
    secret_append_to(material, &plain);
    struct slice text = buffer_slice(&plain);
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    json_t *file = view_parse(text, 0, NULL);
    buffer_free(&plain);
    return file;
}

/* RFC 7523. The file's own token_uri is ignored: the policy says where a key may go. */
static bool write_mint_request(const struct credential *credential, const struct secret *material,
                               const struct key_parts *parts, millis now, struct buffer *request)
{
    const struct google_account *account = credential->settings;
    const struct minting *minting = &credential->minting;
    json_int_t seconds = now / SECOND;
    json_t *file = parse_key_file(material);
    struct buffer scopes = { 0 }, assertion = { 0 }, form = { 0 };
    (void)parts;
    minting_write_scopes(minting, &scopes);
    json_t *claims = json_pack("{sO ss* ss ss sI sI}", "iss", json_object_get(file, "client_email"), "sub",
                               account->subject, "scope", buffer_string(&scopes), "aud", minting->token_url,
                               "iat", seconds, "exp", seconds + 600);
    bool is_signed =
        jwt_write(slice_at(file, "private_key"), slice_at(file, "private_key_id"), claims, &assertion);
    form.failed = !is_signed || scopes.failed;
    form_add(&form, "grant_type", SLICE("urn:ietf:params:oauth:grant-type:jwt-bearer"));
    form_add(&form, "assertion", buffer_slice(&assertion));
    json_decref(file);
    buffer_free(&scopes);
    buffer_free(&assertion);
    return oauth_write_call(minting, minting->token_url, &form, NULL, request);
}

static bool read_answer(const struct mint_answer *answer, struct key_parts *minted, struct error *error)
{
    return mint_read_tokens(answer, "access_token", NULL, minted, error);
}

#define AT(member) offsetof(struct google_account, member)

static const struct key keys[] = {
    { "scopes", KEY_REQUIRED_LIST, read_texts, AT(scopes), NULL, "The scopes to ask for." },
    { "subject", KEY_SINGLE, read_text, AT(subject), NULL,
      "The user to act as, under domain-wide delegation." },
    { "token_url", KEY_SINGLE, read_provider_url, AT(token_url), "`https://oauth2.googleapis.com/token`",
      "The URL at which tokens are minted. The key file's own `token_uri` is ignored." },
    { "revoke_url", KEY_SINGLE, read_provider_url, AT(revoke_url), NULL,
      "An RFC 7009 endpoint, which `secret revoke` calls once, waiting up to 15 seconds." },
    { 0 },
};

DEFINE_CREDENTIAL_TYPE(GOOGLE,
                       .description = "A Google service account's key file, with which keygate gets "
                                      "access tokens.",
                       .prompt = "Key file", .keys = keys, .size = sizeof(struct google_account),
                       .finish = finish, .read_secret = read_secret, .write_mint_request = write_mint_request,
                       .read_answer = read_answer, .write_revocation = oauth_write_revocation);
