#include "ask.h"
#include "print.h"

#include <stdlib.h>

static void say_list(const char *label, const json_t *items)
{
    json_t *text = joined(items);
    if (json_array_size(items) > 0)
        say("%-11s%s", label, json_string_value(text));
    json_decref(text);
}

static void print_nodes(const json_t *reply)
{
    const json_t *nodes = json_object_get(reply, "nodes");
    if (text_is(reply, "store", "postgresql"))
        say("store      PostgreSQL%s",
            flag_at(reply, "has_lease") ? "" : " (out of reach, so this node refuses all requests)");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        say("node       %s%s: %s, policy %s, keygate %s, seen %s", text_at(node, "name"),
            flag_at(node, "self") ? " (this one)" : "", text_at(node, "state"), text_at(node, "policy"),
            text_at(node, "version"), when_at(node, "seen").text);
    }
    if (flag_at(reply, "policies_differ"))
        say("warning    the nodes' policies differ; give each the same files, and reload it");
}

static void print_reply(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    if (flag_at(reply, "running")) {
        say("keygate is running (pid %lld, started %s).", number_at(reply, "pid"),
            when_at(reply, "started").text);
        say_list("listening", json_object_get(reply, "listen"));
        if (text_at(reply, "console")[0])
            say("console    %s (log in with `keygate console`)", text_at(reply, "console"));
        say("traffic    %lld connections, %lld open requests, %lld workers", number_at(reply, "connections"),
            number_at(reply, "streams"), number_at(reply, "workers"));
        const json_t *old = json_object_get(reply, "old_processes");
        for (size_t i = 0; i < json_array_size(old); i++)
            say("old        pid %lld is finishing its connections from before a restart",
                json_integer_value(json_array_get(old, i)));
    } else {
        say("keygate is not running. Start it with `keygate serve`.");
    }
    say("policy     %s%s", text_at(reply, "policy"),
        flag_at(reply, "policy_valid") ? "" : " (invalid: see `keygate check`)");
    if (flag_at(reply, "policy_edited"))
        say("warning    the policy has edits that are not in force; run `keygate reload`");
    say("audit log  %s%s", text_at(reply, "audit"),
        flag_at(reply, "audit_failing") ? " (cannot be written, so requests are refused)" : "");
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say("warning    %s", json_string_value(json_array_get(warnings, i)));
    millis jump = number_at(reply, "clock_jump_ms");
    if (jump != 0)
        say("clock      last jumped %s by %s", jump > 0 ? "forward" : "back",
            duration_format(llabs(jump)).text);
    print_nodes(reply);
    if (text_at(reply, "next_ca")[0])
        say("next CA    signs %s", when_at(reply, "next_ca").text);
    say("secrets    %lld", number_at(reply, "secrets"));
    say("sandboxes  %lld", number_at(reply, "sandboxes"));
    if (number_at(reply, "waiting") > 0)
        say("waiting    %lld; see `keygate pending`", number_at(reply, "waiting"));
    if (flag_at(reply, "paused"))
        say("paused     all traffic; lift it with `keygate resume --all`");
    say_list("paused", json_object_get(reply, "paused_credentials"));

    const json_t *expiring = json_object_get(reply, "expiring");
    for (size_t i = 0; i < json_array_size(expiring); i++)
        say("expiry     %s, %s", secret_title(json_array_get(expiring, i)).text,
            when_at(json_array_get(expiring, i), "expires").text);
    const json_t *failing = json_object_get(reply, "failing");
    for (size_t i = 0; i < json_array_size(failing); i++)
        say("failing    %s: %s", secret_title(json_array_get(failing, i)).text,
            text_at(json_array_get(failing, i), "problem"));
}

static enum status run(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/status", NULL, NULL, print_reply);
}

const struct command status_command = {
    .name = "status",
    .summary = "Show whether keygate is running, and what it holds",
    .details =
        "It also lists the secrets that have expired, or will within a week, and the nodes that share its store.",
    .example = "keygate status --json",
    .run = run,
    .is_remote = true,
};
