#include "ask.h"
#include "print.h"

static void print_reply(const json_t *reply)
{
    const json_t *secrets = json_object_get(reply, "secrets");
    say("Revoked all that was %s's. Secrets: %zu. Sandboxes: %lld. %s", text_at(reply, "owner"),
        json_array_size(secrets), number_at(reply, "sandboxes"), streams_cut(reply).text);
    say_nodes(reply);
    if (flag_at(reply, "barred"))
        say("They are barred until `keygate bar lift %s`.", text_at(reply, "owner"));
    else if (flag_at(reply, "may_log_in"))
        say("Their logins have ended, but they can log in again. To stop that, repeat this with --bar.");
    json_t *names = joined_whole(secrets);
    if (json_array_size(secrets) > 0)
        say("These may still be valid at their providers; if they have leaked, revoke them there too: %s",
            json_string_value(names));
    json_decref(names);
}

static enum status run(const struct invocation *invocation)
{
    const char *owner = option_value(invocation, "owner");
    json_t *reply = NULL;
    if (!owner)
        return usage_error(
            invocation,
            "revoke needs --owner; for one key or sandbox, use `secret revoke` or `sandbox revoke`");
    enum status status =
        ask(invocation, "/v1/owners/{}/revoke", owner, options_as_input(invocation, "owner"), &reply);
    if (status != STATUS_DONE)
        return status;
    if (invocation->json)
        print_json(reply);
    else
        print_reply(reply);
    json_decref(reply);
    return STATUS_DONE;
}

const struct command revoke_command = {
    .name = "revoke",
    .summary = "End all of one owner's secrets, sandboxes and logins",
    .details =
        "It is one change, and cannot be undone. Their live traffic is cut, and what they have waiting is withdrawn.",
    .example = "keygate revoke --owner alice",
    .options =
        (const struct option[]){
            { "owner", "U", "Whose (required)", false },
            { "bar", NULL, "Also refuse their new logins, tokens and sandboxes, until `bar lift`", false },
            { 0 },
        },
    .run = run,
    .is_remote = true,
};
