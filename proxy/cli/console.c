#include "ask.h"
#include "print.h"

static void print_reply(const struct invocation *invocation, const json_t *reply)
{
    (void)invocation;
    say("%s", text_at(reply, "url"));
    complain("Open this in a browser. It logs you in once, and expires %s.", when_at(reply, "expires").text);
}

static enum status run(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/console", json_object(), NULL, print_reply);
}

const struct command console_command = {
    .name = "console",
    .summary = "Print the web console's address, with a one-time login",
    .details = "Without admin_listen in the policy, the running server opens a loopback port until it stops.",
    .example = "keygate console",
    .run = run,
};
