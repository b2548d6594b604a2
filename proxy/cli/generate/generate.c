#include "generate.h"
#include "cli/command.h"

const struct generated_kind generated_kinds[] = {
    { "man", generate_man },
    { "bash", generate_bash },
    { "zsh", generate_zsh },
    { "keygate.ini.5", generate_policy_man },
    { "commands.md", generate_commands_page },
    { "policy.md", generate_policy_page },
    { "presets.md", generate_presets_page },
    { "refusals.md", generate_refusals_page },
    { 0 },
};

static enum status run(const struct invocation *invocation)
{
    for (const struct generated_kind *kind = generated_kinds; kind->name; kind++) {
        if (strcmp(invocation->arguments[0], kind->name) == 0) {
            kind->print();
            return STATUS_DONE;
        }
    }
    return usage_error(invocation, "KIND must be man, bash or zsh, or the name of a page of the reference");
}

const struct command generate_command = {
    .name = "generate",
    .arguments = "KIND",
    .summary = "Print a manual page, or the completion for a shell",
    .details = "KIND is man, bash or zsh, or a page of the reference: keygate.ini.5, commands.md, policy.md, "
               "presets.md\nor refusals.md. Installing keygate puts them all in place.",
    .example = "source <(keygate generate bash)",
    .run = run,
};
