/* Completion for zsh: a function for each topic, which calls _arguments. See zshcompsys(1). */
#include "cli/help.h"
#include "completion.h"
#include "generate.h"

#include <stdio.h>

#define NEXT_LINE " \\\n        "

/* For use inside single quotes. `special` is what _arguments would read as its own syntax there. */
static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", ascii_is_one_of(*text, special) ? "\\" : "", *text);
    }
}

static void print_offer(struct offer offer)
{
    static const char *const actions[] = {
        [OFFER_NOTHING] = " ",
        [OFFER_WORDS] = "(",
        [OFFER_FILES] = "_files",
        [OFFER_FOLDERS] = "_directories",
        [OFFER_VARIABLES] = "_parameters -g \"*export*\"",
        [OFFER_COMMAND] = "_command_names -e",
    };
    printf(":%s", actions[offer.kind]);
    if (offer.print_words) {
        offer.print_words();
        fputs(" )", stdout);
    }
}

static void print_options(const struct option *option)
{
    for (; option && option->name; option++) {
        printf(NEXT_LINE "'%s--%s%s[", option->repeats ? "*" : "", option->name, option->value ? "=" : "");
        print_escaped(option->help, "[]:\\");
        putchar(']');
        if (option->value) {
            putchar(':');
            print_escaped(option->value, ":\\");
            print_offer(offer_for_option(option));
        }
        putchar('\'');
    }
}

static void print_arguments(const struct command *command)
{
    for (struct slice rest = slice_of(command->arguments); rest.len > 0;) {
        struct argument argument = argument_next(command, &rest);
        bool is_command = argument.offer.kind == OFFER_COMMAND; /* all that follows it is its own */
        printf(NEXT_LINE "'%s:%.*s",
               is_command         ? "(-)"
               : argument.repeats ? "*"
                                  : "",
               SLICE_ARG(argument.name));
        print_offer(argument.offer);
        fputs(is_command ? "' '(-)*::argument:_normal'" : "'", stdout);
    }
}

static void print_function_name(const struct topic *topic)
{
    fputs("_keygate", stdout);
    for (struct slice rest = topic->name; rest.len > 0;) {
        struct slice word = slice_next(&rest, ' ');
        printf("_%.*s", SLICE_ARG(word));
    }
}

/* Returns whether there are any. */
static bool print_subcommands(const struct topics *topics, const struct topic *parent)
{
    bool any = false;
    for (const struct topic *topic = topics->items; topic < topics->items + topics->count; topic++) {
        if (!topic_follows(topic, parent))
            continue;
        printf("%s        '%.*s:", any ? "" : "    local -a subcommands=(\n", SLICE_ARG(topic->word));
        if (topic->command)
            print_escaped(topic->command->summary, "\\");
        else
            printf("The %.*s commands", SLICE_ARG(topic->word));
        puts("'");
        any = true;
    }
    fputs(any ? "    )\n" : "", stdout);
    return any;
}

static void print_function(const struct topics *topics, const struct topic *topic)
{
    print_function_name(topic);
    puts("() {");
    bool is_group = print_subcommands(topics, topic);
    fputs("    _arguments -S", stdout);
    print_options(topic->command ? topic->command->options : NULL);
    print_options(!topic->command || topic->command->is_remote ? remote_options : NULL);
    print_options(common_options);
    if (is_group) {
        fputs(NEXT_LINE "'(-):command:{_describe command subcommands}' '(-)*::argument:_keygate-descend ",
              stdout);
        print_function_name(topic);
        putchar('\'');
    } else if (topic->command) {
        print_arguments(topic->command);
    }
    puts("\n}\n");
}

void generate_zsh(void)
{
    struct topics topics = completion_topics();
    puts("#compdef keygate keygatectl\n"
         "# Made by `keygate generate zsh`.\n\n"
         "_keygate-descend() {\n"
         "    local next=${@[-1]}_$words[1]\n"
         "    (( $+functions[$next] )) && $next\n"
         "}\n");
    for (size_t i = 0; i < topics.count; i++)
        print_function(&topics, &topics.items[i]);
    /* It is either loaded from $fpath to complete a word, or sourced. */
    puts(
        "if [[ $funcstack[1] == _keygate ]]; then _keygate \"$@\"; else compdef _keygate keygate keygatectl; fi");
}
