#include "ask.h"
#include "print.h"

static void print_created(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("%s", text_at(reply, "token"));
    complain("This is admin token %s, with the role %s. It is not shown again, and expires %s.",
             text_at(reply, "name"), text_at(reply, "role"), when_at(reply, "expires").text);
}

static enum status run_create(const struct invocation *invocation)
{
    json_t *input = options_as_input(invocation, NULL);
    input_set(input, "name", invocation->arguments[0]);
    return ask_and_print(invocation, "/v1/tokens", input, NULL, print_created);
}

const struct command token_create_command = {
    .name = "token create",
    .arguments = "NAME",
    .summary = "Make a token for the admin API over TCP",
    .details = "It is printed once, alone on standard output. The audit log names its holder token:NAME.",
    .example = "keygate token create deploy --ttl 7d > deploy.token",
    .options =
        (const struct option[]){
            { "ttl", "D", "How long it works (default 30d)", false },
            { "role", "ROLE", "admin (default), approver, viewer, issuer or developer", false },
            { "owner", "U", "Who a developer is; or hold an approver to this owner", false },
            { "profile", "P", "Let an issuer or developer use this profile; may be repeated", true },
            { "set", "NAME=VALUE", "Fix a value of a developer's sandboxes; may be repeated", true },
            { "self-approve", NULL, "Let a developer approve their own sandboxes' requests", false },
            { 0 },
        },
    .run = run_create,
};

static void print_revoked(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("Revoked admin token %s.", text_at(reply, "name"));
    say_nodes(reply);
}

static enum status run_revoke(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/tokens/{}/revoke", json_object(), NULL, print_revoked);
}

const struct command token_revoke_command = {
    .name = "token revoke",
    .arguments = "NAME",
    .summary = "End an admin token",
    .details = "It stops working at once. What was done with it stays done, and is in the audit log.",
    .example = "keygate token revoke deploy",
    .run = run_revoke,
    .is_remote = true,
};

static json_t *describe_role(const json_t *token)
{
    json_t *profiles = joined(json_object_get(token, "profiles"));
    const char *owner = text_at(token, "owner");
    bool has_profiles = json_array_size(json_object_get(token, "profiles")) > 0;
    const char *scope = has_profiles ? json_string_value(profiles) : owner;
    bool has_both = has_profiles && owner[0];
    json_t *words = json_sprintf("%s%s%s%s%s", text_at(token, "role"), has_both ? " " : "",
                                 has_both ? owner : "", scope[0] ? " for " : "", scope);
    json_decref(profiles);
    return words;
}

static void print_list(const struct invocation *invocation, const json_t *tokens)
{
    (void)invocation;
    if (json_array_size(tokens) == 0) {
        say("No admin tokens yet. Make one with `keygate token create NAME`.");
        return;
    }
    json_t *rows = json_pack("[[sssss]]", "NAME", "STATE", "EXPIRES", "LAST USE", "ROLE");
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        bool revoked = text_is(token, "state", "revoked");
        json_array_append_new(rows, json_pack("[sssso]", text_at(token, "name"), text_at(token, "state"),
                                              revoked ? "-" : when_at(token, "expires").text,
                                              when_at(token, "last_use").text, describe_role(token)));
    }
    print_table(rows);
}

static enum status run_list(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/tokens", NULL, "tokens", print_list);
}

const struct command token_list_command = {
    .name = "token list",
    .summary = "List the admin tokens",
    .details = "It shows each one's state, expiry, last use and role, and never the token.",
    .example = "keygate token list",
    .run = run_list,
    .is_remote = true,
};
