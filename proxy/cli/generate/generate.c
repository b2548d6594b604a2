#include "generate.h"
#include "cli/command.h"

static const struct {
    const char *name;
    void (*print)(void);
} kinds[] = { { "man", generate_man }, { "bash", generate_bash }, { "zsh", generate_zsh } };

static enum status run(const struct invocation *invocation)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(invocation->arguments[0], kinds[i].name) == 0) {
            kinds[i].print();
            return STATUS_DONE;
        }
    }
    return usage_error(invocation, "KIND must be man, bash or zsh");
}

const struct command generate_command = {
    .name = "generate",
    .arguments = "KIND",
    .summary = "Print the manual page, or the completion for a shell",
    .details = "KIND is man, bash or zsh. Installing keygate puts all three in place.",
    .example = "source <(keygate generate bash)",
    .run = run,
};
