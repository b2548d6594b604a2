/* login, logout and whoami */
#include "cli/ask.h"
#include "cli/print.h"
#include "flow.h"

#include "keygate/admin/views.h"
#include "keygate/os/notice.h"

#include <stdlib.h>

static void say_list(const char *label, const json_t *list)
{
    json_t *words = joined_whole(list);
    if (json_array_size(list) > 0)
        say("%s %s", label, json_string_value(words));
    json_decref(words);
}

static void print_identity(const struct invocation *invocation, const json_t *reply)
{
    const json_t *identity = json_object_get(reply, "identity");
    bool is_approver = text_is(reply, "role", "approver");
    const char *owner = identity || is_approver ? text_at(identity, "owner") : text_at(reply, "owner");
    if (invocation->home.remote)
        say("Server:   %s", invocation->home.remote->url);
    say("You are:  %s", text_at(reply, "actor"));
    say("Role:     %s%s%s", text_at(reply, "role"), is_approver && text_at(reply, "owner")[0] ? " for " : "",
        is_approver ? text_at(reply, "owner") : "");
    if (owner[0])
        say("Owner:    %s", owner);
    say_list("Profiles:", json_object_get(reply, "profiles"));
    say_list("Values:  ", json_object_get(reply, "set"));
}

static enum status print_token(const struct invocation *invocation)
{
    const struct remote *server = invocation->home.remote;
    struct error error;
    if (!server || !server->login.text[0])
        return usage_error(invocation, "--print-token is for a login that `keygate login` has saved");
    json_t *login = saved_login_use(server, &error);
    if (!login)
        return failure(&error);
    json_t *reply = json_pack("{ss}", "token", text_at(login, "id_token"));
    if (invocation->json)
        print_json(reply);
    else
        say("%s", text_at(reply, "token"));
    json_decref(reply);
    json_decref(login);
    return STATUS_DONE;
}

static enum status run_whoami(const struct invocation *invocation)
{
    if (option_value(invocation, "print-token"))
        return print_token(invocation);
    return ask_and_print(invocation, "/v1/whoami", NULL, NULL, print_identity);
}

const struct command whoami_command = {
    .name = "whoami",
    .summary = "Show who the server takes you for",
    .details = "It shows your name in the audit log, your role and owner, and any profiles and fixed values.",
    .example = "keygate whoami --server https://keygate.example.com:8443",
    .options =
        (const struct option[]){
            { "print-token", NULL, "Print only your login's token, to paste into the console", false },
            { 0 },
        },
    .run = run_whoami,
    .is_remote = true,
};

/* NULL on failure. `stranger` bears no token. */
static json_t *fetch_offer(const struct remote *stranger, const char *name, struct error *error)
{
    struct buffer text = { .cap = TOKEN_FILE_MAX };
    bool is_read = remote_get(stranger, LOGIN_PAGE, &text, error);
    json_t *page = view_parse(buffer_slice(&text), 0, NULL), *offer = NULL;
    const json_t *offers = json_object_get(page, "issuers");
    for (size_t i = 0; is_read && !offer && i < json_array_size(offers); i++) {
        if (!name || text_is(json_array_get(offers, i), "name", name))
            offer = json_incref(json_array_get(offers, i));
    }
    if (is_read && !offer)
        error_format(error, "%s has no [issuer%s%s] with a client_id, so ask its admin for a token",
                     stranger->url, name ? " " : "", name ? name : "");
    json_decref(page);
    buffer_free(&text);
    return offer;
}

/* The device flow has no redirect to tie a client to this server, so its name or the person must. */
static bool check_client(const struct invocation *invocation, const struct login_request *request,
                         struct error *error)
{
    const struct remote *server = request->server;
    const char *named = text_at(request->offer, "client_id"), *given = option_value(invocation, "client-id");
    if (given && strcmp(given, named) != 0)
        return FAIL(error, "%s names another client than --client-id does", server->url);
    if (given || !request->by_device || strcmp(named, server->url) == 0 ||
        strcmp(named, server->origin.host.name) == 0)
        return true;
    return FAIL(error,
                "--device needs --client-id, so that a server cannot get a token that is meant for another "
                "service; ask your admin for keygate's client id");
}

/* Only a login that the server takes is kept. */
static bool save_if_taken(const struct invocation *invocation, struct remote *server, json_t *login,
                          struct error *error)
{
    struct admin_reply reply = { 0 };
    char *roots = server->roots ? realpath(server->roots, NULL) : NULL;
    input_set(login, "roots", roots);
    input_set(login, "role", server->role);
    free(roots);
    bool ok =
        remote_set_token(server, slice_at(login, "id_token"), error) &&
        remote_send(server, &(struct admin_call){ .method = "GET", .path = "/v1/whoami" }, &reply, error) &&
        (reply.status == 200 || FAIL(error, "%s", text_at(reply.body, "error"))) &&
        saved_login_add(server, login, error);
    if (ok && invocation->json)
        print_json(reply.body);
    else if (ok)
        print_identity(invocation, reply.body);
    if (ok && !text_at(login, "refresh_token")[0])
        notice("warning: the provider gave no refresh token, so this login ends when its token does");
    json_decref(reply.body);
    return ok;
}

static enum status run_login(const struct invocation *invocation)
{
    const struct remote *target = invocation->home.remote;
    const char *role = option_value(invocation, "role");
    if (!target)
        return usage_error(invocation, "login needs --server URL");
    if (role && !role_parse(slice_of(role), &(enum role){ 0 }))
        return usage_error(invocation, "--role takes " ROLE_WORDS);
    struct remote server = *target;
    struct error error;
    server.login.text[0] = '\0';
    server.role = role ? role : target->role;
    json_t *offer = fetch_offer(&server, option_value(invocation, "issuer"), &error), *login = NULL;
    struct login_request request = { .server = &server,
                                     .offer = offer,
                                     .by_device = option_value(invocation, "device") != NULL,
                                     .port = (uint16_t)number_at(offer, "port") };
    if (offer && check_client(invocation, &request, &error))
        login = login_flow_run(&request, &error);
    bool ok = login && save_if_taken(invocation, &server, login, &error);
    json_decref(login);
    json_decref(offer);
    explicit_bzero(server.token, sizeof server.token);
    return ok ? STATUS_DONE : failure(&error);
}

const struct command login_command = {
    .name = "login",
    .summary = "Log in to a server with your company's provider",
    .details =
        "It prints an address to open. The login is saved, refreshed when needed, and sent only to that server. On a machine with no store of its own, later commands go to that server.",
    .example = "keygate login --server https://keygate.example.com:8443",
    .options =
        (const struct option[]){
            { "device", NULL, "Enter a code on another device, if this one has no browser", false },
            { "client-id", "ID", "Go on only if the server names this client", false },
            { "role", "ROLE", "Which of your roles to take; otherwise the first that fits", false },
            { "issuer", "NAME", "Which of the server's issuers; otherwise the first", false },
            { 0 },
        },
    .run = run_login,
    .is_remote = true,
};

static enum status run_logout(const struct invocation *invocation)
{
    const struct remote *server = invocation->home.remote;
    struct error warning = { "" }, error;
    if (!server)
        return usage_error(invocation, "there is no latest login; name a server with --server URL");
    if (!saved_login_remove(server, &warning, &error))
        return failure(&error);
    if (warning.text[0])
        notice("warning: %s", warning.text);
    json_t *reply = json_pack("{ss}", "server", server->url);
    if (invocation->json)
        print_json(reply);
    else
        say("Logged out of %s.", server->url);
    json_decref(reply);
    return STATUS_DONE;
}

const struct command logout_command = {
    .name = "logout",
    .summary = "Forget the login for a server",
    .details = "It also asks the provider to end the login. Your sandboxes and keys stay.",
    .example = "keygate logout",
    .run = run_logout,
    .is_remote = true,
};
