#include "ask.h"
#include "print.h"

static bool has_overlap(const struct invocation *invocation)
{
    return !slice_equal(slice_of(option_value(invocation, "overlap")), SLICE("none"));
}

static void print_ca(const struct invocation *invocation, const json_t *reply)
{
    if (!has_overlap(invocation)) {
        say("A new CA signs from now on. Sandboxes fail until they have the new " PUBLIC_BUNDLE ".");
        return;
    }
    say("A new CA is in " PUBLIC_BUNDLE " and " PUBLIC_CA ", beside the old one. It starts to sign %s.",
        when_at(reply, "signs_from").text);
    say("Before then, replace every copy of those files, and restart what has read one.");
}

static enum status run_ca(const struct invocation *invocation)
{
    return ask_and_print(invocation, "/v1/ca/rotate", options_as_input(invocation, NULL), NULL, print_ca);
}

const struct command rotate_ca_command = {
    .name = "rotate ca",
    .summary = "Make a new CA, which takes over after an overlap",
    .details = "Sandboxes are given both to trust until then. The old one's key is then erased.",
    .example = "keygate rotate ca --overlap 2d",
    .options =
        (const struct option[]){
            { "overlap", "D", "How long the old one still signs, or 'none' (default: 7d)", false }, { 0 } },
    .run = run_ca,
    .is_remote = true,
};

static void print_master_key(const struct invocation *invocation, const json_t *reply)
{
    if (text_at(reply, "file")[0])
        say("The store has a new master key, in %s.%s", text_at(reply, "file"),
            json_object_get(reply, "nodes") ? " Copy it to every node." : "");
    else
        say("The store has a new master key. Put it where the policy's 'master_key' reads it.");
    if (has_overlap(invocation))
        say("The old key stops working %s.", when_at(reply, "old_key_until").text);
    say("Earlier backups open only with the old key.");
}

static enum status run_master_key(const struct invocation *invocation)
{
    struct error error;
    json_t *input = options_as_input(invocation, "new-key");
    if (option_value(invocation, "new-key") &&
        !input_read_hidden(input, "The new master key (not shown): ", &error)) {
        json_decref(input);
        return failure(&error);
    }
    return ask_and_print(invocation, "/v1/master-key/rotate", input, NULL, print_master_key);
}

const struct command rotate_master_key_command = {
    .name = "rotate master-key",
    .summary = "Put the store under a new master key",
    .details =
        "It makes the key, unless the policy names a 'master_key'. --new-key then asks without echo, or reads standard input.",
    .example = "keygate rotate master-key --overlap 1d",
    .options =
        (const struct option[]){
            { "overlap", "D", "How long the old one still opens the store, or 'none' (default: 7d)", false },
            { "new-key", NULL, "Read the new key: 32 bytes in base64", false },
            { 0 },
        },
    .run = run_master_key,
};
