/* What can be typed where, for any shell. */
#pragma once

#include "cli/command.h"

/* A place on the command line: its start, a group such as "secret", or a command. */
struct topic {
    struct slice name;             /* "secret add"; empty at the start */
    struct slice parent, word;     /* "secret" and "add" */
    const struct command *command; /* NULL for the start, and for a group that is no command itself */
};

/* The start; and for each command, itself and at most one group. */
#define X(name) COMMAND_##name,
enum { COMMANDS(X) COMMAND_COUNT, TOPICS_MAX = 1 + 2 * COMMAND_COUNT };
#undef X

struct topics {
    struct topic items[TOPICS_MAX];
    size_t count;
};

struct topics completion_topics(void);
bool topic_follows(const struct topic *topic, const struct topic *parent);

enum offer_kind { OFFER_NOTHING, OFFER_WORDS, OFFER_FILES, OFFER_FOLDERS, OFFER_VARIABLES, OFFER_COMMAND };

struct offer {
    enum offer_kind kind;
    void (*print_words)(void); /* for OFFER_WORDS; each with a space before it */
};

struct offer offer_for_option(const struct option *option);

struct argument {
    struct slice name; /* without brackets or dots */
    bool repeats;
    struct offer offer;
};

/* Takes the first of `rest`, which starts as the command's `arguments`. */
struct argument argument_next(const struct command *command, struct slice *rest);
