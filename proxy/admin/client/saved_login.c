#include "keygate/admin/saved_login.h"

#include "keygate/keys/consent.h"
#include "keygate/os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define DEFAULT_FILE "default" /* holds the name of the latest login's file */
#define RENEWED_AHEAD MINUTE

enum { FILE_MAX = 256 * 1024 };

bool saved_login_path(const struct remote *remote, struct file_path *path, struct error *error)
{
    const struct origin *origin = &remote->origin;
    struct file_path folder;
    char name[sizeof remote->url + sizeof ".json"];
    snprintf(name, sizeof name, "%s_%s_%u.json", scheme_name(origin->tls), origin->host.name, origin->port);
    if (!home_logins_folder(&folder, error))
        return false;
    *path = file_path_join(folder.text, name);
    return true;
}

json_t *saved_login_read(const char *path, struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = FILE_MAX };
    bool is_read = file_read(path, &text, error);
    json_t *login = is_read ? view_parse(buffer_slice(&text), 0, NULL) : NULL;
    buffer_free(&text);
    if (text_at(login, "server")[0])
        return login;
    if (is_read)
        error_format(error, "%s is damaged; run `keygate login` again", path);
    json_decref(login);
    return NULL;
}

static bool save(const char *path, const json_t *login, struct error *error)
{
    struct buffer text = { .sensitive = true };
    view_dump(login, JSON_INDENT(2), &text);
    bool ok = (!text.failed || FAIL(error, "out of memory")) &&
              file_replace(path, buffer_slice(&text), 0600, error);
    buffer_free(&text);
    return ok;
}

/* A provider may take a refresh token only once, so commands take turns. Closing it unlocks; -1 on failure.
 */
static int lock_folder(const char *path, struct error *error)
{
    struct file_path folder = file_path_folder(path);
    int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC), result = -1;
    while (fd >= 0 && (result = flock(fd, LOCK_EX)) != 0 && errno == EINTR)
        continue;
    if (result == 0)
        return fd;
    error_format_errno(error, "cannot lock %s", folder.text);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool saved_login_add(const struct remote *remote, const json_t *login, struct error *error)
{
    struct file_path path;
    if (!saved_login_path(remote, &path, error))
        return false;
    struct file_path folder = file_path_folder(path.text);
    int lock = folder_make(folder.text, 0700, error) ? lock_folder(path.text, error) : -1;
    if (lock < 0)
        return false;
    bool ok =
        save(path.text, login, error) && file_replace(file_path_join(folder.text, DEFAULT_FILE).text,
                                                      slice_of(strrchr(path.text, '/') + 1), 0600, error);
    close(lock);
    return ok;
}

json_t *saved_login_default(void)
{
    struct file_path folder;
    struct buffer name = { .cap = NAME_MAX + 1 };
    struct error ignored;
    bool is_named = home_logins_folder(&folder, &ignored) &&
                    file_read(file_path_join(folder.text, DEFAULT_FILE).text, &name, &ignored);
    json_t *login =
        is_named ? saved_login_read(file_path_join(folder.text, buffer_string(&name)).text, &ignored) : NULL;
    buffer_free(&name);
    return login;
}

/* The server checks the signature. These checks keep a token that would work elsewhere from being sent to it.
 */
static const char *check_token(const json_t *login, const struct oidc_token *token, const char *nonce)
{
    const char *subject = text_at(login, "subject");
    if (!text_is(token->claims, "iss", text_at(login, "issuer")))
        return "it is of another issuer";
    if (!oidc_token_is_for(token, text_at(login, "client_id")) ||
        json_array_size(json_object_get(token->claims, "aud")) > 1)
        return "it is not for this client alone";
    if (nonce && !text_is(token->claims, "nonce", nonce))
        return "it is not the answer to this login";
    if (subject[0] && !text_is(token->claims, "sub", subject))
        return "it is for someone else";
    return oidc_token_time(token, "exp") > oidc_token_time(token, "iat") ? NULL : "it has no lifetime";
}

/* Its lifetime is counted from now, since a laptop's clock may be wrong. */
static void note_token(json_t *login, const struct oidc_token *token)
{
    millis issued = oidc_token_time(token, "iat"), lifetime = oidc_token_time(token, "exp") - issued;
    millis expires = clock_wall() + lifetime;
    json_object_set_new(login, "expires", json_integer(expires));
    json_object_set_new(login, "renew_at", json_integer(expires - millis_min(lifetime / 2, RENEWED_AHEAD)));
    json_object_set(login, "subject", json_object_get(token->claims, "sub"));
    if (!json_object_get(login, "logged_in"))
        json_object_set_new(login, "logged_in", json_integer(issued));
}

bool saved_login_take_tokens(json_t *login, int status, const json_t *answer, const char *nonce,
                             struct error *error)
{
    if (status != 200 || slice_at(answer, "error").ptr)
        return mint_read_failure(status, answer, error);
    if (text_at(answer, "refresh_token")[0])
        json_object_set(login, "refresh_token", json_object_get(answer, "refresh_token"));
    if (!text_at(answer, "id_token")[0])
        return FAIL(error, "the provider gave no ID token");
    struct oidc_token token;
    const char *fault = oidc_token_read(slice_at(answer, "id_token"), &token);
    if (!fault)
        fault = check_token(login, &token, nonce);
    if (!fault) {
        note_token(login, &token);
        json_object_set(login, "id_token", json_object_get(answer, "id_token"));
    }
    oidc_token_free(&token);
    return !fault || FAIL(error, "the provider's ID token is not used: %s", fault);
}

static bool ask_about_refresh_token(const json_t *login, const char *roots, enum refresh_token_call call,
                                    int *status, json_t **answer, struct error *error)
{
    struct minting minting = { .client_id = text_at(login, "client_id"),
                               .token_url = text_at(login, "token_url"),
                               .revoke_url = text_at(login, "revoke_url"),
                               .sends_secret_in_body = true };
    struct buffer request = { .sensitive = true };
    bool ok = (consent_write_refresh_token_call(&minting, call, slice_at(login, "public_secret"),
                                                slice_at(login, "refresh_token"), &request) ||
               FAIL(error, "the request to the provider cannot be written")) &&
              provider_ask(buffer_slice(&request), roots, status, answer, error);
    buffer_free(&request);
    return ok;
}

/* It is saved even after a failure, since the old refresh token may be spent. */
static bool refresh(const struct remote *remote, json_t *login, struct error *error)
{
    json_t *answer = NULL;
    int status = 0;
    if (!text_at(login, "refresh_token")[0])
        return FAIL(error, "the provider gave no refresh token");
    if (!ask_about_refresh_token(login, remote->roots, REFRESH_TOKEN_USE, &status, &answer, error))
        return false;
    bool ok = saved_login_take_tokens(login, status, answer, NULL, error);
    json_decref(answer);
    return save(remote->login.text, login, error) && ok;
}

/* While the provider is down, the token serves until it expires. */
static bool make_usable(const struct remote *remote, json_t *login, struct error *error)
{
    if (!text_is(login, "server", remote->url))
        return FAIL(error, "%s holds the login for another server", remote->login.text);
    if (clock_wall() < number_at(login, "renew_at") || refresh(remote, login, error))
        return true;
    return clock_wall() < number_at(login, "expires") ||
           FAIL(error,
                "your login has expired, and cannot be refreshed (%s); run `keygate login --server %s`",
                error->text, remote->url);
}

json_t *saved_login_use(const struct remote *remote, struct error *error)
{
    int lock = lock_folder(remote->login.text, error);
    if (lock < 0)
        return NULL;
    json_t *login = saved_login_read(remote->login.text, error);
    bool ok = login && make_usable(remote, login, error);
    close(lock);
    if (ok)
        return login;
    json_decref(login);
    return NULL;
}

static bool end_at_provider(const struct remote *remote, const json_t *login, struct error *error)
{
    json_t *answer = NULL;
    int status = 0;
    if (!text_at(login, "refresh_token")[0])
        return true;
    bool ok = (text_at(login, "revoke_url")[0] || FAIL(error, "it has no revocation endpoint")) &&
              ask_about_refresh_token(login, remote->roots, REFRESH_TOKEN_REVOKE, &status, &answer, error) &&
              (status == 200 || mint_read_failure(status, answer, error));
    json_decref(answer);
    return ok;
}

bool saved_login_remove(const struct remote *remote, struct error *warning, struct error *error)
{
    struct file_path path;
    struct error cause;
    if (!saved_login_path(remote, &path, error))
        return false;
    if (!file_exists(path.text))
        return FAIL(error, "you are not logged in to %s", remote->url);
    int lock = lock_folder(path.text, error);
    if (lock < 0)
        return false;
    json_t *login = saved_login_read(path.text, &cause);
    bool ok = file_remove(path.text, error);
    close(lock);
    if (ok && (!login || !end_at_provider(remote, login, &cause)))
        error_format(warning, "the provider has not ended the login: %s", cause.text);
    json_decref(login);
    return ok;
}
