#include "cli/ask.h"
#include "cli/print.h"

static void print_reply(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    if (flag_at(reply, "running"))
        say("Reloaded the policy. %s", streams_cut(reply).text);
    else
        say("keygate is not running. The policy is valid, and applies from the next start.");
}

static enum status run(const struct invocation *invocation)
{
    json_t *input = option_value(invocation, "force") ? json_pack("{sb}", "force", true) : json_object();
    return ask_and_print(invocation, "/v1/reload", input, NULL, print_reply);
}

const struct command reload_command = {
    .name = "reload",
    .summary = "Put the edited policy in force",
    .details =
        "An invalid policy is reported, and the old one stays. Live traffic that the new one forbids is cut.",
    .example = "keygate check && keygate reload",
    .options =
        (const struct option[]){
            { "force", NULL, "Go on even if live sandboxes lack a value that the policy now needs", false },
            { 0 },
        },
    .run = run,
    .is_remote = true,
};
