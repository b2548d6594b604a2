#include "amounts.h"
#include "ask.h"
#include "environment.h"
#include "print.h"

#include "keygate/os/notice.h"

#define ENVIRONMENT_OPTIONS                                                                                              \
    { "format", "F", "shell (default), json, docker (an env file) or k8s (a Secret)", false },                           \
        { "save", "DIR",                                                                                                 \
          "Print nothing, but write DIR/bundle.pem and DIR/with-env, which runs a command in the sandbox's environment", \
          false },                                                                                                       \
        { "proxy-host", "HOST", "keygate's address, with or without a port, as the sandbox sees it",                     \
          false },                                                                                                       \
    {                                                                                                                    \
        "ca-dir", "DIR", "Where the sandbox sees keygate's public folder", false                                         \
    }

static enum status print_environment(const struct invocation *invocation, const char *route, json_t *input)
{
    const char *asked = option_value(invocation, "format");
    enum format format;
    if (!format_parse(asked              ? asked
                      : invocation->json ? "json"
                                         : "shell",
                      &format) ||
        (invocation->json && format != FORMAT_JSON)) {
        json_decref(input);
        return usage_error(invocation, "--format takes shell, json, docker or k8s, and --json means json");
    }
    if (format == FORMAT_K8S && !option_value(invocation, "ca-dir"))
        input_set(input, "ca_dir", K8S_CA_DIR);
    const char *folder = option_value(invocation, "save");
    json_object_del(input, "save");
    if (folder && (asked || invocation->json || folder[0] != '/')) {
        json_decref(input);
        return usage_error(invocation, "--save takes an absolute path, and no --format or --json");
    }
    if (folder && !option_value(invocation, "ca-dir"))
        input_set(input, "ca_dir", folder);

    json_t *reply = NULL;
    enum status status = ask(invocation, route, invocation->arguments[0], input, &reply);
    if (status != STATUS_DONE)
        return status;
    const json_t *keyless = json_object_get(reply, "credentials_without_key");
    json_t *names = joined(keyless);
    if (json_array_size(keyless) > 0)
        notice("this sandbox has no key, and so no placeholder, for: %s", json_string_value(names));
    json_decref(names);

    struct error error;
    json_t *variables = json_object_get(reply, "variables");
    bool ok = folder ? environment_save(&invocation->home, variables, folder, &error)
                     : environment_print(text_at(reply, "name"), variables, format, &error);
    json_decref(reply);
    return ok ? STATUS_DONE : failure(&error);
}

static enum status run_create(const struct invocation *invocation)
{
    json_t *input = options_as_input(invocation, "format");
    input_set(input, "name", invocation->arguments[0]);
    return print_environment(invocation, "/v1/sandboxes", input);
}

const struct command sandbox_create_command = {
    .name = "sandbox create",
    .arguments = "NAME",
    .summary = "Make an identity for one agent, and print its environment",
    .details = "Repeating the same call gives the same sandbox.",
    .example = "eval \"$(keygate sandbox create agent --ttl 8h)\"",
    .options =
        (const struct option[]){
            { "profile", "P", "The rules that it gets (default: default)", false },
            { "owner", "U", "Whose it is, and so whose keys it uses", false },
            { "set", "NAME=VALUE", "Fill {NAME} in its rules; may be repeated", true },
            { "ttl", "D", "How long it lives (default: 24h)", false },
            { "ceiling", "EFFECT",
              "Deny every effect above read, draft or submit, whatever the profile allows", false },
            { "budget", "AMOUNT", "Cap its model calls, as in '5 USD' or '2m tokens/d'; may be repeated",
              true },
            { "from", "CIDR", "Know it by its address, with no login; needs --ttl", false },
            ENVIRONMENT_OPTIONS,
            { 0 },
        },
    .run = run_create,
    .is_remote = true,
};

static enum status run_env(const struct invocation *invocation)
{
    return print_environment(invocation, "/v1/sandboxes/{}/env", options_as_input(invocation, "format"));
}

const struct command sandbox_env_command = {
    .name = "sandbox env",
    .arguments = "NAME",
    .summary = "Print a sandbox's environment again",
    .details = "It includes placeholders for keys that were added since the sandbox was made.",
    .example =
        "keygate sandbox env agent --format docker --proxy-host 172.17.0.1 --ca-dir /keygate > agent.env",
    .options = (const struct option[]){ ENVIRONMENT_OPTIONS, { 0 } },
    .run = run_env,
    .is_remote = true,
};

static void print_revoked(const struct invocation *invocation, const json_t *reply)
{
    const char *credential = option_value(invocation, "credential");
    if (credential)
        say("Took %s from sandbox %s. %s", credential, text_at(reply, "name"), streams_cut(reply).text);
    else
        say("Revoked sandbox %s. %s", text_at(reply, "name"), streams_cut(reply).text);
}

static enum status run_revoke(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/sandboxes/{}/revoke", options_as_input(invocation, NULL), NULL,
                         print_revoked);
}

const struct command sandbox_revoke_command = {
    .name = "sandbox revoke",
    .arguments = "NAME",
    .summary = "End a sandbox, or take one credential from it",
    .details = "Its live traffic is cut. Neither can be undone; `pause` can.",
    .example = "keygate sandbox revoke agent --credential github",
    .options = (const struct option[]){ { "credential", "C", "Take only this credential", false }, { 0 } },
    .run = run_revoke,
    .is_remote = true,
};

static void print_renewed(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("Sandbox %s now expires %s.", text_at(reply, "name"), when_at(reply, "expires").text);
}

static enum status run_renew(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/sandboxes/{}/renew", options_as_input(invocation, NULL), NULL,
                         print_renewed);
}

const struct command sandbox_renew_command = {
    .name = "sandbox renew",
    .arguments = "NAME",
    .summary = "Give a live sandbox a new expiry",
    .details = "Its token and placeholders stay the same.",
    .example = "keygate sandbox renew agent --ttl 8h",
    .options =
        (const struct option[]){ { "ttl", "D", "How long it lives from now (required)", false }, { 0 } },
    .run = run_renew,
    .is_remote = true,
};

static void print_budgets(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    const json_t *budgets = json_object_get(reply, "budgets");
    if (budgets && json_array_size(budgets) == 0)
        say("Sandbox %s has no budget. `keygate report` shows what it has used.", text_at(reply, "name"));
    if (json_array_size(budgets) == 0)
        return;
    json_t *rows = json_pack("[[sssss]]", "BUDGET", "OF", "SPENT", "LEFT", "RENEWS");
    for (size_t i = 0; i < json_array_size(budgets); i++) {
        const json_t *each = json_array_get(budgets, i);
        const char *credential = text_at(each, "credential");
        json_t *whose = credential[0] ? json_sprintf("credential %s", credential)
                                      : json_sprintf("sandbox %s", text_at(reply, "name"));
        json_array_append_new(
            rows, json_pack("[sosss]", text_at(each, "budget"), whose, budget_phrase(each, "spent").text,
                            budget_phrase(each, "left").text, when_at(each, "renews").text));
    }
    print_table(rows);
    say_nodes(reply);
}

/* The amount may come as one word or as two. */
static enum status run_budget(const struct invocation *invocation)
{
    const char *amount = invocation->arguments[1], *unit = amount ? invocation->arguments[2] : NULL;
    json_t *input = amount ? json_object() : NULL;
    struct buffer text = { 0 };
    if (amount) {
        buffer_printf(&text, "%s%s%s", amount, unit ? " " : "", unit ? unit : "");
        input_set(input, "amount", buffer_string(&text));
    }
    buffer_free(&text);
    return ask_and_print(invocation, "/v1/sandboxes/{}/budget", input, NULL, print_budgets);
}

const struct command sandbox_budget_command = {
    .name = "sandbox budget",
    .arguments = "NAME [AMOUNT] [UNIT]",
    .summary = "Show what a sandbox has spent and has left, or change its budget",
    .details =
        "The amount is the new limit, not an addition. It replaces the sandbox's budget of that unit and period, even\n"
        "above the profile's. A credential's budget is changed only in the policy.",
    .example = "keygate sandbox budget agent 50 USD/d",
    .run = run_budget,
    .is_remote = true,
};

static void print_list(const struct invocation *invocation, const json_t *sandboxes)
{
    (void)invocation;
    if (json_array_size(sandboxes) == 0) {
        say("No sandboxes yet. Make one with `keygate sandbox create NAME`.");
        return;
    }
    json_t *rows = json_pack("[[sssssssss]]", "NAME", "PROFILE", "STATE", "EXPIRES", "ALLOWED", "DENIED",
                             "LAST USE", "CEILING", "OWNER");
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        const json_t *each = json_array_get(sandboxes, i);
        bool ended = text_is(each, "state", "ended");
        bool revoked = ended || text_is(each, "state", "revoked");
        if (ended && name_is_made_up(slice_at(each, "name")))
            continue;
        json_array_append_new(
            rows, json_pack("[ssssoosss]", text_at(each, "name"), text_at(each, "profile"),
                            text_at(each, "state"), revoked ? "-" : when_at(each, "expires").text,
                            json_sprintf("%lld", number_at(each, "allowed")),
                            json_sprintf("%lld", number_at(each, "denied")), when_at(each, "last_use").text,
                            text_at(each, "ceiling")[0] ? text_at(each, "ceiling") : "-",
                            text_at(each, "owner")[0] ? text_at(each, "owner") : "-"));
    }
    size_t left_out = json_array_size(sandboxes) + 1 - json_array_size(rows);
    print_table(rows);
    if (left_out > 0)
        say("Unnamed runs that have ended: %zu. --json lists them too.", left_out);
}

static enum status run_list(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/sandboxes", NULL, "sandboxes", print_list);
}

const struct command sandbox_list_command = {
    .name = "sandbox list",
    .summary = "List the sandboxes",
    .details = "It shows each one's profile, state, expiry, and counts of requests.",
    .example = "keygate sandbox list",
    .run = run_list,
    .is_remote = true,
};
