#include "target.h"
#include "help.h"

#include "keygate/admin/saved_login.h"

#include <stdio.h>
#include <stdlib.h>

/* Nothing can be opened or made under it, should a remote command reach for a local file. */
#define NOWHERE "/dev/null"

bool target_is_variable(struct slice name)
{
    return slice_equal(name, SLICE(SERVER_VARIABLE)) || slice_equal(name, SLICE(SERVER_CA_VARIABLE)) ||
           slice_equal(name, SLICE(TOKEN_VARIABLE)) || slice_equal(name, SLICE(TOKEN_FILE_VARIABLE)) ||
           slice_equal(name, SLICE(ROLE_VARIABLE));
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static const char *option_or_variable(const struct invocation *invocation, const char *option,
                                      const char *name)
{
    return option_value(invocation, option) ? option_value(invocation, option) : variable(name);
}

/* A pipe can be read only once. The path is not quoted back: it may be the token itself. */
static bool use_token_file(const char *path, const char *named_by, struct remote *remote, struct error *error)
{
    if (!file_exists(path))
        return FAIL_ERRNO(error, "cannot read the file of %s", named_by);
    struct buffer text = { .sensitive = true, .cap = TOKEN_FILE_MAX };
    bool ok = file_read(path, &text, error) &&
              remote_set_token(remote, slice_trim(slice_first_line(buffer_slice(&text))), error);
    buffer_free(&text);
    remote->token_file = file_is_regular(path) ? path : NULL;
    return ok;
}

/* The roots that the login was made with go on being trusted for its server. */
static bool find_login(struct remote *remote)
{
    static struct file_path roots;
    struct file_path path;
    struct error ignored; /* a login that is damaged says so when it is used */
    if (!saved_login_path(remote, &path, &ignored) || !file_exists(path.text))
        return false;
    remote->login = path;
    json_t *login = saved_login_read(path.text, &ignored);
    roots = file_path_join("", text_at(login, "roots"));
    if (!remote->roots && text_at(login, "roots")[0])
        remote->roots = roots.text;
    json_decref(login);
    return true;
}

static bool choose_credentials(const struct invocation *invocation, struct remote *remote,
                               struct error *error)
{
    enum role role;
    remote->role = variable(ROLE_VARIABLE);
    if (remote->role && !role_parse(slice_of(remote->role), &role))
        return FAIL(error, ROLE_VARIABLE " takes " ROLE_WORDS);
    if (invocation->command == &login_command || invocation->command == &logout_command) {
        find_login(remote);
        return true;
    }
    if (option_value(invocation, "token-file"))
        return use_token_file(option_value(invocation, "token-file"), "--token-file", remote, error);
    if (variable(TOKEN_VARIABLE))
        return remote_set_token(remote, slice_trim(slice_first_line(slice_of(variable(TOKEN_VARIABLE)))),
                                error);
    if (variable(TOKEN_FILE_VARIABLE))
        return use_token_file(variable(TOKEN_FILE_VARIABLE), TOKEN_FILE_VARIABLE, remote, error);
    return find_login(remote) || FAIL(error,
                                      "%s needs an admin token: set " TOKEN_VARIABLE
                                      ", or give --token-file; or run `keygate login --server %s`",
                                      remote->url, remote->url);
}

static bool choose_remote(struct invocation *invocation, const char *url, struct remote *remote,
                          struct error *error)
{
    if (option_value(invocation, "home") || option_value(invocation, "config"))
        return FAIL(error, "--home and --config name local files, so they do not go with a server's URL");
    invocation->home =
        (struct home){ .folder = { NOWHERE }, .policy = { NOWHERE "/keygate.ini" }, .remote = remote };
    remote->roots = option_or_variable(invocation, "server-ca", SERVER_CA_VARIABLE);
    return remote_set_url(remote, url, error) && choose_credentials(invocation, remote, error);
}

/* Whoever has set the variable would take a local `stop` or `log` for the server's, unless they name local
 * files. */
static bool may_mislead(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    bool needs_no_files =
        command == &generate_command || command == &presets_command || command == &import_openapi_command;
    return variable(SERVER_VARIABLE) && !needs_no_files && !option_value(invocation, "home") &&
           !option_value(invocation, "config");
}

/* On a machine with a store of its own, a command that names no server means that store. */
static bool may_use_default(const struct invocation *invocation)
{
    struct home home;
    struct error ignored;
    if (option_value(invocation, "home") || option_value(invocation, "config"))
        return false;
    if (invocation->command == &login_command || invocation->command == &logout_command)
        return true;
    bool has_token =
        option_value(invocation, "token-file") || variable(TOKEN_VARIABLE) || variable(TOKEN_FILE_VARIABLE);
    return !has_token && !variable("KEYGATE_HOME") && home_locate(NULL, NULL, &home, &ignored) &&
           !home_check(&home, &ignored);
}

/* The latest login, if a command that names no server would use it. Otherwise NULL. */
static json_t *default_login(const struct invocation *invocation)
{
    return may_use_default(invocation) ? saved_login_default() : NULL;
}

static bool choose_local(struct invocation *invocation, struct error *error)
{
    const struct command *command = invocation->command;
    for (const struct option *option = remote_options; option->name; option++) {
        if (!option_value(invocation, option->name))
            continue;
        return command->is_remote ? FAIL(error, "--%s goes with --server", option->name)
                                  : FAIL(error, "%s works only on this machine, so it takes no --%s",
                                         command->name, option->name);
    }
    if (may_mislead(invocation))
        return FAIL(error,
                    "%s works only on this machine, but " SERVER_VARIABLE
                    " is set; unset it, or give --home or --config",
                    command->name);
    if (!home_locate(option_value(invocation, "home"), option_value(invocation, "config"), &invocation->home,
                     error))
        return false;
    json_t *login = default_login(invocation);
    invocation->home.uses_login = login != NULL;
    json_decref(login);
    return true;
}

/* The URL of the server that the command is aimed at, or NULL. `room` may come to hold it. */
static const char *find_server(const struct invocation *invocation, struct file_path *room)
{
    if (!invocation->command->is_remote)
        return NULL;
    if (option_value(invocation, "server") ||
        (variable(SERVER_VARIABLE) && !option_value(invocation, "home")))
        return option_or_variable(invocation, "server", SERVER_VARIABLE);
    json_t *login = default_login(invocation);
    snprintf(room->text, sizeof room->text, "%s", text_at(login, "server"));
    json_decref(login);
    return room->text[0] ? room->text : NULL;
}

enum status target_choose(struct invocation *invocation, struct remote *remote)
{
    struct error error;
    struct file_path room;
    const char *url = find_server(invocation, &room);
    bool ok = url ? choose_remote(invocation, url, remote, &error) : choose_local(invocation, &error);
    return ok ? STATUS_DONE : usage_error(invocation, "%s", error.text);
}
