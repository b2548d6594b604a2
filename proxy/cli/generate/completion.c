#include "completion.h"
#include "generate.h"

#include "keygate/policy/preset.h"
#include "keygate/policy/rule.h"

#include <stdio.h>

static struct topic *find_or_add(struct topics *topics, struct topic topic)
{
    for (size_t i = 0; i < topics->count; i++) {
        if (slice_equal(topics->items[i].name, topic.name))
            return &topics->items[i];
    }
    topics->items[topics->count] = topic;
    return &topics->items[topics->count++];
}

struct topics completion_topics(void)
{
    struct topics topics = { .count = 1 };
    for (size_t i = 0; commands[i]; i++) {
        struct slice name = slice_of(commands[i]->name), second = name, first = slice_next(&second, ' ');
        struct topic *topic = find_or_add(&topics, (struct topic){ .name = first, .word = first });
        if (second.len > 0)
            topic = find_or_add(&topics, (struct topic){ .name = name, .parent = first, .word = second });
        topic->command = commands[i];
    }
    return topics;
}

bool topic_follows(const struct topic *topic, const struct topic *parent)
{
    return topic->word.len > 0 && slice_equal(topic->parent, parent->name);
}

static void print_presets(void)
{
    for (const struct preset_file *file = preset_files; file->name; file++)
        printf(" %s", file->name);
}

static void print_effects(void)
{
    for (enum effect effect = EFFECT_READ; effect < EFFECTS; effect++)
        printf(" %s", effect_name(effect));
}

static void print_decisions(void)
{
    for (enum decision decision = 0; decision < DECISIONS; decision++)
        printf(" %s", decision_name(decision));
}

static void print_formats(void)
{
    fputs(" shell json docker k8s", stdout);
}

static void print_methods(void)
{
    fputs(" GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT", stdout);
}

static void print_generated_kinds(void)
{
    for (const struct generated_kind *kind = generated_kinds; kind->name; kind++)
        printf(" %s", kind->name);
}

/*
 * Mostly the help's name for a value says what it is, so a new option is completed with no entry here.
 * Names of sandboxes and secrets are left out: pressing Tab should not open the store.
 */
static const struct {
    const char *owner; /* an option or a command; NULL for any */
    const char *value;
    struct offer offer;
} offers[] = {
    { NULL, "FILE", { OFFER_FILES, NULL } },
    { NULL, "PATH", { OFFER_FILES, NULL } },
    { NULL, "NEW.ini", { OFFER_FILES, NULL } },
    { NULL, "DIR", { OFFER_FOLDERS, NULL } },
    { NULL, "COMMAND", { OFFER_COMMAND, NULL } },
    { NULL, "EFFECT", { OFFER_WORDS, print_effects } },
    { NULL, "METHOD|ID", { OFFER_WORDS, print_methods } },
    { "env", "NAME", { OFFER_VARIABLES, NULL } },
    { "decision", "D", { OFFER_WORDS, print_decisions } },
    { "format", "F", { OFFER_WORDS, print_formats } },
    { "presets", "NAME", { OFFER_WORDS, print_presets } },
    { "generate", "KIND", { OFFER_WORDS, print_generated_kinds } },
};

static struct offer offer_for(const char *owner, struct slice value)
{
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        if (slice_equal(slice_of(offers[i].value), value) &&
            (!offers[i].owner || strcmp(offers[i].owner, owner) == 0))
            return offers[i].offer;
    }
    return (struct offer){ OFFER_NOTHING, NULL };
}

struct offer offer_for_option(const struct option *option)
{
    return offer_for(option->name, slice_of(option->value));
}

struct argument argument_next(const struct command *command, struct slice *rest)
{
    struct slice written = slice_next(rest, ' ');
    slice_skip(&written, SLICE("["));
    written = slice_next(&written, ']');
    struct slice name = slice_head(written, slice_find(written, SLICE("...")));
    return (struct argument){ name, name.len < written.len, offer_for(command->name, name) };
}
