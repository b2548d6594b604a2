#include "secret.h"
#include "cli/ask.h"
#include "cli/print.h"
#include "dotenv.h"

#include "keygate/base/view.h"
#include "keygate/jail/key_shapes.h"
#include "keygate/os/clock.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { RECALL_POLL_MS = 50 };
#define RECALL_PATIENCE (15 * SECOND)

/* `owner` may be NULL. */
static json_t *get_credential(const struct home *home, const char *name, const char *owner)
{
    char path[2 * NAME_SIZE];
    struct admin_reply reply = { 0 };
    struct error ignored; /* the call that follows will meet it again */
    snprintf(path, sizeof path, "/v1/credentials/%s", name);
    json_t *input = owner ? json_pack("{so}", "owner", view_text(slice_of(owner))) : NULL;
    bool ok = name_is_valid(slice_of(name)) &&
              admin_send(home, &(struct admin_call){ input ? "POST" : "GET", path, input, NULL }, &reply,
                         &ignored) &&
              reply.status == 200;
    json_decref(input);
    if (ok)
        return reply.body;
    json_decref(reply.body);
    return NULL;
}

json_t *credential_named(const struct invocation *invocation)
{
    return get_credential(&invocation->home, invocation->arguments[0], option_value(invocation, "owner"));
}

static bool is_from_elsewhere(const json_t *view)
{
    return text_at(view, "source")[0] && !text_is(view, "source", "store");
}

static bool is_variable_of(const json_t *credential, const char *name, struct slice variable)
{
    const json_t *variables = json_object_get(credential, "env");
    for (size_t i = 0; i < json_array_size(variables); i++) {
        if (slice_equal_nocase(slice_of_json(json_array_get(variables, i)), variable))
            return true;
    }
    return slice_equal_nocase(slice_of(name), variable);
}

static bool starts_with_label(struct slice text)
{
    return slice_take_while(&text, key_is_variable_character).len > 0 && slice_starts_with(text, SLICE(": "));
}

/* Finds the key in what a person pasted. A key file has a form of its own, and is left as it is. */
static bool take_key(json_t *input, const json_t *credential, const char *name, struct error *error)
{
    struct slice text = dotenv_trim(slice_at(input, "value")), rest = text, key = dotenv_unquote(text);
    struct assignment line;
    if (slice_starts_with(text, SLICE("{")) || slice_has(text, '\n'))
        return true;
    bool is_line = dotenv_take(&rest, &line), is_own = is_line && is_variable_of(credential, name, line.name);
    /* base64 ends in =, too. */
    is_line = is_own ||
              (is_line && (slice_all(line.name, key_is_variable_character) || key_name_is_usual(line.name)) &&
               ascii_is_letter(line.name.ptr[0]) &&
               (line.is_unclosed || (line.value.len > 0 && line.value.ptr[0] != '=')));
    if (is_line && !is_own && credential)
        return FAIL(
            error,
            "the input is NAME=VALUE, for a variable that is not one of %s's; give the value alone, or put the whole "
            "in quotes if it is the key",
            name);
    if (is_line)
        key = line.value;
    if ((is_line && line.is_unclosed) ||
        (key.len > 0 &&
         (ascii_is_one_of(key.ptr[0], "\"'") != ascii_is_one_of(key.ptr[key.len - 1], "\"'")) &&
         key.len == text.len))
        return FAIL(error,
                    "the key has a quote at only one end; if that is a part of it, put the whole in quotes");
    if (key.len == text.len && (slice_starts_with(key, SLICE("Bearer ")) || starts_with_label(key)))
        return FAIL(
            error,
            "the input starts with a label; give the key alone, or put the whole in quotes if it is the key");
    if (dotenv_has_invisible(key))
        return FAIL(error,
                    "the key has an invisible character inside it; copy it again from where it was made");
    return json_object_set_new(input, "value", view_text(key)) == 0 || FAIL(error, "out of memory");
}

static enum status send_key(const struct invocation *invocation, const char *route, json_t *input,
                            reply_printer *print)
{
    struct error error;
    char prompt[NAME_SIZE + 64];
    if (!name_is_valid(slice_of(invocation->arguments[0]))) {
        json_decref(input);
        return usage_error(invocation, "the name must be " NAME_RULES);
    }
    json_t *credential = credential_named(invocation);
    snprintf(prompt, sizeof prompt,
             "%.32s for %s (not shown): ", credential ? text_at(credential, "takes") : "Key",
             invocation->arguments[0]);
    if (isatty(STDIN_FILENO) &&
        (flag_at(credential, "redirect_login") || flag_at(credential, "device_login")))
        complain("To give a client secret and get new tokens, use `keygate secret login %s` instead.",
                 invocation->arguments[0]);
    bool ok =
        home_check_unless_remote(&invocation->home, &error) &&
        (is_from_elsewhere(credential) || (input_read_hidden(input, prompt, &error) &&
                                           take_key(input, credential, invocation->arguments[0], &error)));
    json_decref(credential);
    if (ok)
        return ask_and_print(invocation, route, input, NULL, print);
    json_decref(input);
    return failure(&error);
}

void say_stored(const char *verb, const json_t *reply)
{
    if (text_at(reply, "expires")[0])
        say("%s %s. It expires %s.", verb, secret_title(reply).text, when_at(reply, "expires").text);
    else
        say("%s %s. It has no expiry.", verb, secret_title(reply).text);
}

static void print_added(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say_stored(is_from_elsewhere(reply)
                   ? "No key was read, as the policy says where they come from. Restarted"
                   : "Stored",
               reply);
    if (number_at(reply, "version") > 1)
        say("Sandboxes from before its revocation do not get it back; create new ones, or start `keygate run` again.");
}

static enum status run_add(const struct invocation *invocation)
{
    json_t *input = options_as_input(invocation, NULL);
    input_set(input, "name", invocation->arguments[0]);
    return send_key(invocation, "/v1/secrets", input, print_added);
}

const struct command secret_add_command = {
    .name = "secret add",
    .arguments = "NAME",
    .summary = "Store a key",
    .details =
        "NAME is that of a [credential] in the policy. It asks for the key without echo, or reads standard input.\n"
        "A key is one line of up to 16 KiB. White space, quotes and `VARIABLE=` around it are dropped.\n"
        "Pipe in a secret that has several lines, such as a client certificate with its private key.",
    .example = "keygate secret add anthropic --expires 30d",
    .options =
        (const struct option[]){
            { "expires", "WHEN", "A duration (30d), a time (2030-01-31T12:00:00Z) or 'never'", false },
            OWNER_OPTION,
            { 0 },
        },
    .run = run_add,
    .is_remote = true,
};

static void print_rotated(const struct invocation *invocation, const json_t *reply)
{
    say_stored(is_from_elsewhere(reply)
                   ? "No key was read, as the policy says where they come from. Restarted"
                   : "Rotated",
               reply);
    if (option_value(invocation, "cut"))
        say("%s", streams_cut(reply).text);
    say("The old key may still be valid at its provider.");
}

static enum status run_rotate(const struct invocation *invocation)
{
    return send_key(invocation, "/v1/secrets/{}/rotate", options_as_input(invocation, NULL), print_rotated);
}

const struct command secret_rotate_command = {
    .name = "secret rotate",
    .arguments = "NAME",
    .summary = "Put a new key behind the same placeholders",
    .details = "It asks for the key without echo, or reads standard input.",
    .example = "keygate secret rotate anthropic --expires 30d < new-key.txt",
    .options =
        (const struct option[]){
            { "expires", "WHEN", "A duration, a time, or 'never'; otherwise one that you set stays", false },
            { "cut", NULL, "Cut the streams that used an earlier key", false },
            OWNER_OPTION,
            { 0 },
        },
    .run = run_rotate,
    .is_remote = true,
};

void follow_recall(const struct invocation *invocation, const char *name, json_t *reply)
{
    fflush(stdout);
    millis deadline = clock_steady() + RECALL_PATIENCE;
    while (text_is(reply, "provider", "pending") && clock_steady() < deadline) {
        poll(NULL, 0, RECALL_POLL_MS);
        json_t *news = get_credential(&invocation->home, name, slice_at(reply, "owner").ptr);
        if (!text_at(news, "provider")[0])
            deadline = 0; /* the server that asked has gone */
        else
            json_object_update_new(reply,
                                   json_pack("{sO sO}", "provider", json_object_get(news, "provider"),
                                             "provider_detail", json_object_get(news, "provider_detail")));
        json_decref(news);
    }
    const char *outcome = text_at(reply, "provider");
    if (invocation->json)
        return;
    if (strcmp(outcome, "revoked") == 0)
        say("The provider has revoked its token. Any client secret or private key is still valid there; if that has leaked, replace it.");
    else if (strcmp(outcome, "failed") == 0)
        say("It may still be valid at its provider, so revoke it there: %s",
            text_at(reply, "provider_detail"));
    else if (outcome[0])
        say("The provider has not answered, so it may still be valid there; `keygate log` will show the answer.");
    else
        say("The key may still be valid at its provider; if it has leaked, revoke it there too.");
}

static enum status run_revoke(const struct invocation *invocation)
{
    json_t *reply = NULL;
    enum status status = ask(invocation, "/v1/secrets/{}/revoke", invocation->arguments[0],
                             options_as_input(invocation, NULL), &reply);
    if (status != STATUS_DONE)
        return status;
    if (!invocation->json) {
        say("Revoked %s. %s", secret_title(reply).text, streams_cut(reply).text);
        say_nodes(reply);
    }
    follow_recall(invocation, invocation->arguments[0], reply);
    if (invocation->json)
        print_json(reply);
    json_decref(reply);
    return STATUS_DONE;
}

const struct command secret_revoke_command = {
    .name = "secret revoke",
    .arguments = "NAME",
    .summary = "Erase a key, and cut the traffic that used it",
    .details =
        "Sandboxes that are live now never get it back, even after a new `secret add`. Where the provider has a way to revoke a token, it is then asked to.",
    .example = "keygate secret revoke anthropic",
    .options = (const struct option[]){ OWNER_OPTION, { 0 } },
    .run = run_revoke,
    .is_remote = true,
};

static void print_list(const struct invocation *invocation, const json_t *secrets)
{
    (void)invocation;
    if (json_array_size(secrets) == 0) {
        say("No secrets yet. Store one with `keygate secret add NAME`.");
        return;
    }
    json_t *rows = json_pack("[[sssss]]", "NAME", "STATE", "EXPIRES", "LAST USE", "SANDBOXES");
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        bool revoked = text_is(secret, "state", "revoked");
        json_array_append_new(rows, json_pack("[sssso]", secret_title(secret).text, text_at(secret, "state"),
                                              revoked ? "-" : when_at(secret, "expires").text,
                                              when_at(secret, "last_use").text,
                                              joined(json_object_get(secret, "sandboxes"))));
    }
    print_table(rows);
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        if (text_at(secret, "problem")[0])
            say("%s: %s", secret_title(secret).text, text_at(secret, "problem"));
    }
}

static enum status run_list(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/secrets", NULL, "secrets", print_list);
}

const struct command secret_list_command = {
    .name = "secret list",
    .summary = "List the stored keys",
    .details =
        "It shows each one's state, expiry, last use and the sandboxes that hold it, and never the key.",
    .example = "keygate secret list",
    .run = run_list,
    .is_remote = true,
};
