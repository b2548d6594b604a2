/* type = github-app */
#include "keys/provider/call.h"
#include "keys/provider/jwt.h"

#include "keygate/base/encoding.h"
#include "keygate/base/name.h"
#include "keygate/keys/type_definition.h"

struct github_app {
    const char *app_id, *installation_id, *api_url;
    const char *owner;           /* of the repositories, if any was written with one */
    struct strings repositories; /* names alone; none for all that the installation has */
    struct strings permissions;  /* NAME:LEVEL */
};

static void read_identifier(struct loader *loader, struct slice value, void *field)
{
    if (!name_is_valid(value))
        LOADER_ERROR(loader, "'%.*s' is not an id, such as 12345", SLICE_ARG(value));
    read_text(loader, value, field);
}

/* An installation has one owner, so GitHub takes the name alone. */
static void read_repository(struct loader *loader, struct slice value, void *field)
{
    struct github_app *app = field;
    struct slice name = value, owner = { 0 };
    if ((slice_take_until(&name, '/', &owner) && owner.len == 0) || name.len == 0 ||
        !(slice_all(name, percent_is_unreserved) || slice_equal(name, SLICE("*"))))
        LOADER_ERROR(
            loader,
            "'%.*s' is not NAME, OWNER/NAME or OWNER/*; GitHub narrows a token to no other pattern, so list 'repositories'",
            SLICE_ARG(value));
    if (owner.len > 0 && app->owner && !slice_equal_nocase(owner, slice_of(app->owner)))
        LOADER_ERROR(loader,
                     "an installation has one owner, so its repositories cannot be both %s's and %.*s's",
                     app->owner, SLICE_ARG(owner));
    if (owner.len > 0)
        read_text(loader, owner, &app->owner);
    read_texts(loader, name, &app->repositories);
}

static void read_permission(struct loader *loader, struct slice value, void *field)
{
    static const char *const levels[] = { "read", "write", "admin", NULL };
    struct slice level = value, name = slice_trim(slice_next(&level, ':'));
    if (!slice_has(value, ':') || !name_is_valid(name))
        LOADER_ERROR(loader, "'%.*s' is not a permission, such as contents:write", SLICE_ARG(value));
    else
        read_texts(loader,
                   loader_printf(loader, "%.*s:%s", SLICE_ARG(name),
                                 levels[loader_choose(loader, slice_trim(level), levels)]),
                   field);
}

static void finish(struct loader *loader, struct credential *credential)
{
    struct github_app *app = credential->settings;
    struct minting *minting = &credential->minting;
    for (size_t i = 0; i < app->repositories.count; i++) {
        if (strcmp(app->repositories.items[i], "*") == 0)
            app->repositories.count = 0;
    }
    if (!app->installation_id)
        return;
    struct slice api = slice_of(app->api_url ? app->api_url : "https://api.github.com");
    api.len -= slice_ends_with(api, SLICE("/"));
    minting->token_url =
        loader_printf(loader, "%.*s/app/installations/%s/access_tokens", SLICE_ARG(api), app->installation_id)
            .ptr;
    minting->revoke_url = loader_printf(loader, "%.*s/installation/token", SLICE_ARG(api)).ptr;
}

static bool read_secret(const struct credential *credential, struct slice text, const json_t *object,
                        struct key_parts *parts, struct error *error)
{
    (void)credential;
    (void)object;
    (void)parts;
    return jwt_can_sign_with(text) ||
           FAIL(error, "the secret is not an RSA private key in PEM; pipe in the App's .pem file");
}

static void write_narrowing(const struct github_app *app, struct buffer *out)
{
    json_t *repositories = app->repositories.count ? json_array() : NULL,
           *permissions = app->permissions.count ? json_object() : NULL;
    for (size_t i = 0; i < app->repositories.count; i++)
        out->failed |= json_array_append_new(repositories, json_string(app->repositories.items[i])) != 0;
    for (size_t i = 0; i < app->permissions.count; i++) {
        struct slice level = slice_of(app->permissions.items[i]), name = slice_next(&level, ':');
        out->failed |= !view_set(permissions, name, view_text(level));
    }
    json_t *body = json_pack("{so* so*}", "repositories", repositories, "permissions", permissions);
    view_dump(body, JSON_COMPACT, out);
    json_decref(body);
}

/* GitHub takes a JWT of at most ten minutes, and advises backdating it by one. */
static bool write_mint_request(const struct credential *credential, const struct secret *material,
                               const struct key_parts *parts, millis now, struct buffer *request)
{
    const struct github_app *app = credential->settings;
    struct buffer pem = { 0 }, authorization = { .sensitive = true }, body = { 0 };
    json_int_t seconds = now / SECOND;
    json_t *claims = json_pack("{sI sI ss}", "iat", seconds - 60, "exp", seconds + 480, "iss", app->app_id);
    (void)parts;
    secret_append_to(material, &pem);
    buffer_add_text(&authorization, "Bearer ");
    authorization.failed |= !jwt_write(buffer_slice(&pem), SLICE(""), claims, &authorization);
    buffer_free(&pem);
    write_narrowing(app, &body);
    return call_write("POST", credential->minting.token_url, "application/json", &authorization, &body,
                      request);
}

static bool read_answer(const struct mint_answer *answer, struct key_parts *minted, struct error *error)
{
    return mint_read_tokens(answer, "token", NULL, minted, error);
}

static bool write_revocation(const struct credential *credential, const struct key_parts *parts,
                             struct buffer *request)
{
    const struct secret *refresh_token = parts->items[PART_REFRESH_TOKEN]; /* from before a change of type */
    struct buffer authorization = { .sensitive = true };
    buffer_add_text(&authorization, "Bearer ");
    secret_append_to(refresh_token ? refresh_token : parts->items[PART_SENT], &authorization);
    return call_write("DELETE", credential->minting.revoke_url, NULL, &authorization, &(struct buffer){ 0 },
                      request);
}

#define AT(member) offsetof(struct github_app, member)

static const struct key keys[] = {
    { "app_id", KEY_REQUIRED_SINGLE, read_identifier, AT(app_id), NULL, "The App's id or client id." },
    { "installation_id", KEY_REQUIRED_SINGLE, read_identifier, AT(installation_id), NULL,
      "The installation's id." },
    { "api_url", KEY_SINGLE, read_provider_url, AT(api_url), "`https://api.github.com`",
      "The API's address, which on Enterprise Server is `https://HOST/api/v3`." },
    { "repositories", KEY_LIST, read_repository, 0, "all of the installation's",
      "The repositories to which GitHub limits each token, as `NAME`, `OWNER/NAME` or `OWNER/*`. The preset "
      "takes them from `repo`." },
    { "permissions", KEY_LIST, read_permission, AT(permissions), "all of the installation's",
      "The permissions of each token, as `NAME:read`, `NAME:write` or `NAME:admin`." },
    { 0 },
};

DEFINE_CREDENTIAL_TYPE(GITHUB_APP,
                       .description = "A GitHub App's private key, with which keygate gets "
                                      "installation tokens.",
                       .prompt = "Private key", .keys = keys, .size = sizeof(struct github_app),
                       .finish = finish, .read_secret = read_secret, .write_mint_request = write_mint_request,
                       .read_answer = read_answer, .write_revocation = write_revocation);
