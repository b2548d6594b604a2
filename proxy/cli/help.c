#include "help.h"

#include <stdio.h>

const struct option common_options[] = {
    { "json", NULL, "Answer in JSON", false },
    { "home", "DIR", "Keep everything in this folder (or set KEYGATE_HOME)", false },
    { "config", "FILE", "Use this policy file", false },
    { "help", NULL, "Show help", false },
    { "version", NULL, "Show the version", false },
    { 0 },
};

const struct option remote_options[] = {
    { "server", "URL", "Act on the keygate with this admin port (or set KEYGATE_SERVER)", false },
    { "token-file", "FILE", "Read its token from this file (or set KEYGATE_TOKEN or KEYGATE_TOKEN_FILE)",
      false },
    { "server-ca", "FILE", "Also trust these roots for it (or set KEYGATE_SERVER_CA)", false },
    { 0 },
};

const char help_purpose[] = "keygate holds your API keys, so that agents need only placeholders.";
const char help_first_run[] = "  keygate init\n"
                              "  keygate secret add anthropic --expires 30d\n"
                              "  keygate run -- claude\n";

static void list_options(FILE *out, const struct option *options)
{
    for (; options && options->name; options++) {
        int width = fprintf(out, "  --%s %s", options->name, options->value ? options->value : "");
        fprintf(out, "%*s%s\n", 26 - width, "", options->help);
    }
}

static void list_command(FILE *out, const struct command *command)
{
    fprintf(out, "  %-18s %s\n", command->name, command->summary);
}

enum status help_overview(bool asked)
{
    FILE *out = asked ? stdout : stderr;
    fprintf(out, "%s\n\nUsage: keygate COMMAND [OPTIONS]\n\n", help_purpose);
    for (size_t i = 0; commands[i]; i++)
        list_command(out, commands[i]);
    fputs("\nOptions:\n", out);
    list_options(out, common_options);
    fputs("\nFor commands that can act on another machine:\n", out);
    list_options(out, remote_options);
    fprintf(out, "\nExample:\n%s", help_first_run);
    return asked ? STATUS_DONE : STATUS_USAGE;
}

enum status help_command(const struct command *command)
{
    printf("Usage: keygate %s [OPTIONS]%s%s\n\n%s.\n%s\n\nOptions:\n", command->name,
           command->arguments ? " " : "", command->arguments ? command->arguments : "", command->summary,
           command->details);
    list_options(stdout, command->options);
    list_options(stdout, command->is_remote ? remote_options : NULL);
    list_options(stdout, common_options);
    printf("\nExample:\n  %s\n", command->example);
    return STATUS_DONE;
}

/* What follows the group's name in the command's, or NULL if it is not in the group. */
static const char *name_within(const struct command *command, const char *group)
{
    struct slice name = slice_of(command->name);
    return slice_equal(slice_next(&name, ' '), slice_of(group)) ? name.ptr : NULL;
}

bool help_is_group(char **words)
{
    bool any = false;
    for (size_t i = 0; commands[i]; i++) {
        const char *rest = name_within(commands[i], words[0]);
        if (rest && (rest[0] == '\0' || (words[1] && strcmp(rest, words[1]) == 0)))
            return false;
        any |= rest != NULL;
    }
    return any;
}

enum status help_group(char **words, bool asked)
{
    asked |= words[1] && (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0);
    FILE *out = asked ? stdout : stderr;
    const char *example = NULL;
    fprintf(out, "Usage: keygate %s COMMAND [OPTIONS]\n\n", words[0]);
    for (size_t i = 0; commands[i]; i++) {
        if (!name_within(commands[i], words[0]))
            continue;
        list_command(out, commands[i]);
        example = example ? example : commands[i]->example;
    }
    fprintf(out, "\nExample:\n  %s\n", example ? example : "");
    return asked ? STATUS_DONE : STATUS_USAGE;
}
