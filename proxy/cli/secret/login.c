#include "callback.h"
#include "cli/ask.h"
#include "cli/print.h"
#include "cli/server_start.h"
#include "secret.h"

#include "keygate/control/logins.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { POLL_MS = 100 };
#define PERSON_PATIENCE (15 * MINUTE)

static void show_prompt(const json_t *reply)
{
    if (text_at(reply, "user_code")[0])
        complain("On any device, open this and enter the code %s", text_at(reply, "user_code"));
    else
        complain("Open this in a browser on this machine:");
    complain("  %s", text_at(reply, "url"));
    complain("Waiting for the provider...");
}

/* `callback` is NULL in the device flow. */
static enum status follow(const struct invocation *invocation, const char *login, struct callback *callback)
{
    bool has_prompted = false;
    struct error error;
    for (millis deadline = clock_steady() + PERSON_PATIENCE; clock_steady() < deadline;) {
        json_t *input = json_pack("{ss}", "login", login), *reply = NULL;
        input_set(input, "owner", option_value(invocation, "owner"));
        if (!callback)
            poll(NULL, 0, POLL_MS);
        if (callback && !callback_wait(callback, login, POLL_MS, input, &error)) {
            json_decref(input);
            return failure(&error);
        }
        enum status status =
            ask(invocation, "/v1/secrets/{}/login/poll", invocation->arguments[0], input, &reply);
        if (status != STATUS_DONE)
            return status;
        if (!has_prompted && text_at(reply, "url")[0]) {
            show_prompt(reply);
            has_prompted = true;
        }
        const json_t *secret = json_object_get(reply, "secret");
        if (secret && invocation->json)
            print_json(secret);
        else if (secret)
            say_stored("Logged in, and stored", secret);
        json_decref(reply);
        if (secret)
            return STATUS_DONE;
    }
    notice("no one finished the login within %s", duration_format(PERSON_PATIENCE).text);
    return STATUS_FAILED;
}

static enum status begin(const struct invocation *invocation, struct callback *callback, bool can_log_in)
{
    const char *name = invocation->arguments[0];
    char prompt[NAME_SIZE + 64];
    struct error error;
    json_t *input = json_object(), *reply = NULL;
    input_set(input, "owner", option_value(invocation, "owner"));
    input_set(input, "expires", option_value(invocation, "expires"));
    if (callback)
        json_object_set_new(input, "port", json_sprintf("%d", callback->port));
    snprintf(prompt, sizeof prompt, "Client secret for %s (not shown; empty if it has none): ", name);
    if (can_log_in && !input_read_hidden(input, prompt, &error)) {
        json_decref(input);
        return failure(&error);
    }
    enum status status = ask(invocation, "/v1/secrets/{}/login", name, input, &reply);
    if (status != STATUS_DONE)
        return status;
    status = follow(invocation, text_at(reply, "login"), callback);
    json_decref(reply);
    return status;
}

static enum status run(const struct invocation *invocation)
{
    const char *port_text = option_value(invocation, "port");
    uint64_t port = 0;
    struct error error;
    if (port_text &&
        (option_value(invocation, "device") || !slice_to_number(slice_of(port_text), UINT16_MAX, &port)))
        return usage_error(invocation, "--port takes a number up to 65535, and does not go with --device");
    if (!home_check_unless_remote(&invocation->home, &error))
        return failure(&error);

    json_t *credential = credential_named(invocation);
    bool has_device = flag_at(credential, "device_login"),
         has_redirect = flag_at(credential, "redirect_login");
    bool by_device = option_value(invocation, "device") || (has_device && !has_redirect && !port_text);
    bool can_log_in = by_device ? has_device : has_redirect; /* if not, the server says why */
    json_decref(credential);
    int channel = -1;
    enum status status = can_log_in ? server_connect(&invocation->home, &channel) : STATUS_DONE;
    if (status != STATUS_DONE)
        return status;
    if (channel >= 0)
        close(channel);
    if (by_device)
        return begin(invocation, NULL, can_log_in);

    struct callback callback;
    if (!callback_open(&callback, (uint16_t)port, LOGIN_CALLBACK, &error))
        return failure(&error);
    status = begin(invocation, &callback, can_log_in);
    callback_close(&callback);
    return status;
}

const struct command secret_login_command = {
    .name = "secret login",
    .arguments = "NAME",
    .summary = "Log in to an OAuth provider, and store the tokens",
    .details =
        "NAME has 'type = oauth2'. It asks for the client secret without echo, or reads standard input, then prints an address to open. It starts a server if none is running.",
    .example = "keygate secret login gmail",
    .options =
        (const struct option[]){
            { "device", NULL, "Use the device flow, even if the credential has an auth_url", false },
            { "port", "N", "The port of the redirect to 127.0.0.1; otherwise any that is free", false },
            { "expires", "WHEN", "A duration, a time, or 'never'; otherwise any expiry stays", false },
            OWNER_OPTION,
            { 0 },
        },
    .run = run,
    .is_remote = true,
};
