#include "round_trip.h"

#include "keygate/admin/saved_login.h"
#include "keygate/admin/views.h"

#include <stdio.h>

bool remote_set_url(struct remote *remote, const char *url, struct error *error)
{
    struct slice rest = slice_of(url);
    bool tls;
    if (!scheme_take(&rest, &tls) || !origin_parse(slice_next(&rest, '/'), tls, &remote->origin) ||
        rest.len > 0)
        return FAIL(error,
                    "the server's URL must be https://HOST or https://HOST:PORT, with no login or path");
    if (!tls && !remote_is_loopback(remote))
        return FAIL(error,
                    "http:// would send the token in the clear, so it is only for loopback; use https://");
    struct buffer authority = { 0 };
    origin_write_authority(&remote->origin, &authority);
    snprintf(remote->url, sizeof remote->url, "%s://%s", scheme_name(tls), buffer_string(&authority));
    buffer_free(&authority);
    return true;
}

static bool is_visible(char c)
{
    return c > ' ' && c < 0x7f;
}

static bool check_token(struct slice token, struct error *error)
{
    return (token.len > 0 && token.len <= OIDC_TOKEN_MAX && slice_all(token, is_visible)) ||
           FAIL(
               error,
               "the admin token must be the one word that `keygate token create` printed, or an issuer's token");
}

bool remote_set_token(struct remote *remote, struct slice token, struct error *error)
{
    return check_token(token, error) && slice_to_string(token, remote->token, sizeof remote->token);
}

static void write_bearer(struct slice token, const char *role, struct buffer *head)
{
    buffer_printf(head, "Authorization: Bearer %.*s\r\n", SLICE_ARG(token));
    if (role && name_is_valid(slice_of(role)))
        buffer_printf(head, ROLE_FIELD ": %s\r\n", role);
}

/* The path is not quoted back: it may be the token itself. */
static bool write_from_file(const struct remote *remote, struct buffer *head, struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = TOKEN_FILE_MAX };
    bool ok = (file_exists(remote->token_file) || FAIL_ERRNO(error, "cannot read the token's file")) &&
              file_read(remote->token_file, &text, error);
    struct slice token = slice_trim(slice_first_line(buffer_slice(&text)));
    ok = ok && check_token(token, error);
    if (ok)
        write_bearer(token, remote->role, head);
    buffer_free(&text);
    return ok;
}

static bool write_from_login(const struct remote *remote, struct buffer *head, struct error *error)
{
    json_t *login = saved_login_use(remote, error);
    bool ok = login && check_token(slice_at(login, "id_token"), error);
    if (ok) {
        write_bearer(slice_at(login, "id_token"), remote->role ? remote->role : text_at(login, "role"), head);
        buffer_printf(head, LOGIN_TIME_FIELD ": %s\r\n", time_format(number_at(login, "logged_in")).text);
    }
    json_decref(login);
    return ok;
}

bool remote_write_credentials(const struct remote *remote, struct buffer *head, struct error *error)
{
    if (remote->token_file)
        return write_from_file(remote, head, error);
    if (remote->login.text[0])
        return write_from_login(remote, head, error);
    if (remote->token[0])
        write_bearer(slice_of(remote->token), remote->role, head);
    return true;
}

static bool ask_port(const struct remote *remote, const struct admin_call *call, int *status,
                     struct buffer *body, struct error *error)
{
    struct admin_connection connection;
    bool ok = admin_connection_open(&connection, remote, error) &&
              admin_round_trip(&connection, call, status, body, error);
    admin_connection_close(&connection);
    return ok;
}

/* Rewords a 401 or a 403 for a person: the server's own text does not say which server refused. */
static void reword(const struct remote *remote, struct admin_reply *reply)
{
    const char *why = json_string_value(json_object_get(reply->body, "error"));
    struct slice cause = slice_of(why);
    if (reply->status == 401 && slice_skip(&cause, SLICE(IDENTITY_REFUSED)))
        json_object_set_new(reply->body, "error",
                            json_sprintf("%s refuses %s: %s", remote->url,
                                         remote->login.text[0] ? "your login" : "the token", cause.ptr));
    else if (reply->status == 401)
        json_object_set_new(
            reply->body, "error",
            json_sprintf("%s does not accept the admin token: it is wrong, expired or revoked", remote->url));
    else if (reply->status == 403)
        json_object_set_new(reply->body, "error",
                            json_sprintf("%s does not allow this: %s", remote->url, why));
}

bool remote_send(const struct remote *remote, const struct admin_call *call, struct admin_reply *reply,
                 struct error *error)
{
    struct buffer text = { .sensitive = true, .cap = ADMIN_MESSAGE_MAX };
    int status = 0;
    bool ok = ask_port(remote, call, &status, &text, error);
    json_t *body = ok ? view_parse(buffer_slice(&text), JSON_ALLOW_NUL, NULL) : NULL;
    buffer_free(&text);
    if (!ok)
        return false;
    if (!json_is_object(body) || (status != 200 && !json_is_string(json_object_get(body, "error")))) {
        json_decref(body);
        return FAIL(error,
                    "%s answered %d, but not as keygate's admin API does; is that the port of admin_listen?",
                    remote->url, status);
    }
    *reply = (struct admin_reply){ .status = status, .body = body };
    reword(remote, reply);
    return true;
}

bool remote_get(const struct remote *remote, const char *path, struct buffer *body, struct error *error)
{
    int status = 0;
    return ask_port(remote, &(struct admin_call){ "GET", path, NULL, NULL }, &status, body, error) &&
           (status == 200 || FAIL(error, "%s%s answered %d", remote->url, path, status));
}
