#include "target.h"
#include "help.h"

#include <stdlib.h>

enum { TOKEN_FILE_MAX = 64 * 1024 };

/* Nothing can be opened or made under it, should a remote command reach for a local file. */
#define NOWHERE "/dev/null"

bool target_is_variable(struct slice name)
{
    return slice_equal(name, SLICE(SERVER_VARIABLE)) || slice_equal(name, SLICE(SERVER_CA_VARIABLE)) ||
           slice_equal(name, SLICE(TOKEN_VARIABLE));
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

const char *target_token_file(const struct invocation *invocation)
{
    return option_value(invocation, "token-file");
}

/* The path is not quoted back: it may be the token itself. */
static bool read_token(const char *path, struct remote *remote, struct error *error)
{
    if (!path && !variable(TOKEN_VARIABLE))
        return FAIL(error, "%s needs an admin token: set " TOKEN_VARIABLE ", or give --token-file",
                    remote->url);
    struct buffer text = { .sensitive = true, .cap = TOKEN_FILE_MAX };
    bool ok = !path || ((file_exists(path) || FAIL_ERRNO(error, "cannot read the file of --token-file")) &&
                        file_read(path, &text, error));
    struct slice token = path ? buffer_slice(&text) : slice_of(variable(TOKEN_VARIABLE));
    ok = ok && remote_set_token(remote, slice_trim(slice_first_line(token)), error);
    buffer_free(&text);
    return ok;
}

static bool choose_remote(struct invocation *invocation, struct remote *remote, struct error *error)
{
    if (option_value(invocation, "home") || option_value(invocation, "config"))
        return FAIL(error, "--home and --config name local files, so they do not go with a server's URL");
    invocation->home =
        (struct home){ .folder = { NOWHERE }, .policy = { NOWHERE "/keygate.ini" }, .remote = remote };
    remote->roots = option_or_variable(invocation, "server-ca", SERVER_CA_VARIABLE);
    return remote_set_url(remote, option_or_variable(invocation, "server", SERVER_VARIABLE), error) &&
           read_token(option_value(invocation, "token-file"), remote, error);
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
    return home_locate(option_value(invocation, "home"), option_value(invocation, "config"),
                       &invocation->home, error);
}

enum status target_choose(struct invocation *invocation, struct remote *remote)
{
    struct error error;
    bool names_server = option_value(invocation, "server") ||
                        (variable(SERVER_VARIABLE) && !option_value(invocation, "home"));
    bool ok = names_server && invocation->command->is_remote ? choose_remote(invocation, remote, &error)
                                                             : choose_local(invocation, &error);
    return ok ? STATUS_DONE : usage_error(invocation, "%s", error.text);
}
