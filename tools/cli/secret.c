#include "ask.h"
#include "print.h"

#include <stdio.h>

static enum status send_key(const struct invocation *invocation, const char *route, json_t *input,
                            reply_printer *print)
{
    struct error error;
    char prompt[NAME_SIZE + 32];
    if (!name_is_valid(slice_of(invocation->arguments[0]))) {
        json_decref(input);
        return usage_error(invocation, "the name must be " NAME_RULES);
    }
    snprintf(prompt, sizeof prompt, "Key for %s (not shown): ", invocation->arguments[0]);
    if (home_check(&invocation->home, &error) && input_read_hidden(input, prompt, &error))
        return ask_and_print(invocation, route, input, NULL, print);
    json_decref(input);
    return failure(&error);
}

static void say_stored(const char *verb, const json_t *reply)
{
    if (text_at(reply, "expires")[0])
        say("%s %s. It expires %s.", verb, text_at(reply, "name"), when_at(reply, "expires").text);
    else
        say("%s %s. It has no expiry.", verb, text_at(reply, "name"));
}

static void print_added(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say_stored("Stored", reply);
    if (number_at(reply, "version") > 1)
        say("Sandboxes from before its revocation do not get it back; create new ones.");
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
        "NAME is that of a [credential] in the policy. It asks for the key without echo, or reads standard input.",
    .example = "keygate secret add anthropic --expires 30d",
    .options =
        (const struct option[]){
            { "expires", "WHEN", "A duration (30d), a time (2030-01-31T12:00:00Z) or 'never'", false },
            { 0 } },
    .run = run_add,
};

static void print_rotated(const struct invocation *invocation, const json_t *reply)
{
    say_stored("Rotated", reply);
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
            { "expires", "WHEN", "A duration, a time, or 'never'; otherwise the expiry stays", false },
            { "cut", NULL, "Cut the streams that used an earlier key", false },
            { 0 },
        },
    .run = run_rotate,
};

static void print_revoked(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("Revoked %s. %s", text_at(reply, "name"), streams_cut(reply).text);
    say("The key may still be valid at its provider; if it has leaked, revoke it there too.");
}

static enum status run_revoke(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/secrets/{}/revoke", json_object(), NULL, print_revoked);
}

const struct command secret_revoke_command = {
    .name = "secret revoke",
    .arguments = "NAME",
    .summary = "Erase a key, and cut the traffic that used it",
    .details = "Sandboxes that exist now never get it back, even after a new `secret add`.",
    .example = "keygate secret revoke anthropic",
    .run = run_revoke,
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
        bool revoked = strcmp(text_at(secret, "state"), "revoked") == 0;
        json_array_append_new(rows, json_pack("[sssso]", text_at(secret, "name"), text_at(secret, "state"),
                                              revoked ? "-" : when_at(secret, "expires").text,
                                              when_at(secret, "last_use").text,
                                              joined(json_object_get(secret, "sandboxes"))));
    }
    print_table(rows);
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
};
