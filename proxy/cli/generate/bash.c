/* Completion for bash: a table, then the function in generate_bash.bash that reads it. */
#include "cli/help.h"
#include "completion.h"
#include "generate.h"

#include <stdio.h>

static const unsigned char completer[] = {
#include "bash_completer.inc"
};

static void print_offer(struct offer offer)
{
    static const char *const kinds[] = {
        [OFFER_NOTHING] = "nothing", [OFFER_WORDS] = "words",         [OFFER_FILES] = "files",
        [OFFER_FOLDERS] = "folders", [OFFER_VARIABLES] = "variables", [OFFER_COMMAND] = "command",
    };
    printf("='%s", kinds[offer.kind]);
    if (offer.print_words)
        offer.print_words();
    puts("'");
}

static void print_names(struct slice topic, const struct option *options, const struct option *more)
{
    printf("    ['%.*s/options']='", SLICE_ARG(topic));
    for (; options && options->name; options++)
        printf(" --%s", options->name);
    for (; more && more->name; more++)
        printf(" --%s", more->name);
    puts("'");
}

static void print_values(struct slice topic, const struct option *option)
{
    for (; option && option->name; option++) {
        if (!option->value)
            continue;
        printf("    ['%.*s/--%s']", SLICE_ARG(topic), option->name);
        print_offer(offer_for_option(option));
    }
}

static void print_arguments(const struct command *command)
{
    struct slice rest = slice_of(command->arguments);
    for (int position = 0; rest.len > 0; position++) {
        struct argument argument = argument_next(command, &rest);
        if (argument.repeats)
            printf("    ['%s/rest']", command->name);
        else
            printf("    ['%s/%d']", command->name, position);
        print_offer(argument.offer);
    }
}

static void print_subcommands(const struct topics *topics, const struct topic *parent)
{
    printf("    ['%.*s/commands']='", SLICE_ARG(parent->name));
    for (size_t i = 0; i < topics->count; i++) {
        if (topic_follows(&topics->items[i], parent))
            printf(" %.*s", SLICE_ARG(topics->items[i].word));
    }
    puts("'");
}

void generate_bash(void)
{
    struct topics topics = completion_topics();
    puts("# Made by `keygate generate bash`.\ndeclare -gA _keygate_table=(");
    print_names(SLICE("any"), common_options, NULL);
    print_values(SLICE("any"), common_options);
    print_values(SLICE("any"), remote_options);
    for (const struct topic *topic = topics.items; topic < topics.items + topics.count; topic++) {
        print_subcommands(&topics, topic);
        const struct command *command = topic->command;
        if (topic->name.len == 0)
            print_names(topic->name, remote_options, NULL);
        if (!command)
            continue;
        print_names(topic->name, command->options, command->is_remote ? remote_options : NULL);
        print_values(topic->name, command->options);
        print_arguments(command);
    }
    puts(")\n");
    fwrite(completer, sizeof completer, 1, stdout);
}
