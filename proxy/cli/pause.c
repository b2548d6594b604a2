#include "ask.h"
#include "print.h"

static const struct option options[] = {
    { "credential", "C", "Every request that uses this credential", false },
    { "all", NULL, "All traffic", false },
    { 0 },
};

static void print_reply(const struct invocation *invocation, const json_t *reply)
{
    const char *sandbox = invocation->arguments[0], *credential = option_value(invocation, "credential");
    const char *kind = sandbox ? "sandbox " : credential ? "credential " : "all traffic";
    const char *name = sandbox ? sandbox : credential ? credential : "";
    if (flag_at(reply, "paused"))
        say("Paused %s%s. %s", kind, name, streams_cut(reply).text);
    else
        say("Resumed %s%s.%s", kind, name,
            name[0] ? "" : " Sandboxes and credentials that were paused by name stay so.");
}

static enum status run(const struct invocation *invocation)
{
    json_t *input = options_as_input(invocation, NULL);
    input_set(input, "sandbox", invocation->arguments[0]);
    if (json_object_size(input) != 1) {
        json_decref(input);
        return usage_error(invocation, "name one target: SANDBOX, --credential C or --all");
    }
    return ask_and_print(invocation, invocation->command == &pause_command ? "/v1/pause" : "/v1/resume",
                         input, NULL, print_reply);
}

const struct command pause_command = {
    .name = "pause",
    .arguments = "[SANDBOX]",
    .summary = "Stop a sandbox, a credential or everything, until `resume`",
    .details = "Live traffic is cut. A pause survives a restart.",
    .example = "keygate pause --all",
    .options = options,
    .run = run,
    .is_remote = true,
};

const struct command resume_command = {
    .name = "resume",
    .arguments = "[SANDBOX]",
    .summary = "Lift a pause",
    .details = "--all lifts only `pause --all`.",
    .example = "keygate resume agent",
    .options = options,
    .run = run,
    .is_remote = true,
};
