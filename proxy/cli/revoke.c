#include "ask.h"
#include "print.h"

static void print_reply(const json_t *reply)
{
    const json_t *secrets = json_object_get(reply, "secrets");
    say("Revoked all that was %s's. Secrets: %zu. Sandboxes: %lld. %s", text_at(reply, "owner"),
        json_array_size(secrets), number_at(reply, "sandboxes"), streams_cut(reply).text);
    say_nodes(reply);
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
    enum status status = ask(invocation, "/v1/owners/{}/revoke", owner, json_object(), &reply);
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
    .summary = "End all of one owner's secrets and sandboxes",
    .details =
        "It is one change, and cannot be undone. Their live traffic is cut, and what they have waiting is withdrawn.",
    .example = "keygate revoke --owner alice",
    .options = (const struct option[]){ { "owner", "U", "Whose (required)", false }, { 0 } },
    .run = run,
    .is_remote = true,
};
