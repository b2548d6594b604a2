#include "cli/ask.h"
#include "cli/print.h"
#include "cli/secret/secret.h"
#include "key_uses.h"
#include "source.h"

#include <stdio.h>

static void print_admin_token(const json_t *reply)
{
    const char *kind = text_at(reply, "kind");
    if (strcmp(kind, "admin_token") == 0)
        say("This is admin token %s.", text_at(reply, "name"));
    else
        say("This is a console %s of %s.", strcmp(kind, "console_login") == 0 ? "login" : "session",
            text_at(reply, "name"));
    say("State: %s. Last use: %s.", text_at(reply, "state"), when_at(reply, "last_use").text);
    if (flag_at(reply, "revoked"))
        say("Revoked it.");
}

static void print_reply(const json_t *reply)
{
    const char *credential = text_at(reply, "credential"), *sandbox = text_at(reply, "sandbox");
    bool is_real = text_is(reply, "kind", "key");
    if (is_real && sandbox[0])
        say("This is a real token of %s, captured for sandbox %s.", credential, sandbox);
    else if (credential[0] && sandbox[0])
        say("This is the placeholder of sandbox %s for %s. It is useless without that sandbox's token.",
            sandbox, credential);
    else if (sandbox[0])
        say("This is the proxy token of sandbox %s.", sandbox);
    else
        say("This is a real key of %s.", credential);
    if (text_at(reply, "owner")[0])
        say("Its owner is %s.", text_at(reply, "owner"));
    say("State: %s. Last use%s: %s.", text_at(reply, "state"), sandbox[0] ? " of the sandbox" : "",
        when_at(reply, "last_use").text);
    if (flag_at(reply, "revoked"))
        say("Revoked it. %s", streams_cut(reply).text);
    if (is_real && !text_at(reply, "provider")[0])
        say("It may still be valid at its provider; revoke it there.");
}

static enum status run(const struct invocation *invocation)
{
    struct error error;
    json_t *input = options_as_input(invocation, "file"), *reply = NULL;
    if (!input_read_hidden(input, "The string (not shown): ", &error)) {
        json_decref(input);
        return failure(&error);
    }
    enum status status = ask(invocation, "/v1/identify", NULL, input, &reply);
    if (status != STATUS_DONE)
        return status;
    bool known = !text_is(reply, "kind", "unknown");
    if (!invocation->json && text_at(reply, "name")[0] && !text_is(reply, "kind", "key"))
        print_admin_token(reply);
    else if (!invocation->json && known)
        print_reply(reply);
    else if (!invocation->json)
        say("This is no key, placeholder or token that keygate has held.");
    if (!invocation->json && flag_at(reply, "revoked"))
        say_nodes(reply);
    if (text_at(reply, "provider")[0])
        follow_recall(invocation, text_at(reply, "credential"), reply);
    fflush(stdout); /* a long log must not hold back word of a revocation */
    key_uses_find(invocation, reply);
    if (invocation->json)
        print_json(reply);
    else
        key_uses_print(invocation, reply);
    json_decref(reply);
    return known ? STATUS_DONE : STATUS_FAILED;
}

const struct command identify_command = {
    .name = "identify",
    .summary = "Say which key, placeholder or token a leaked string is, or was",
    .details =
        "It asks for the string without echo, or reads standard input. It exits 1 if the string is unknown.\n"
        "For a key, it also lists from the audit log which sandboxes used it, and for what.",
    .example = "keygate identify --revoke < leaked.txt",
    .options =
        (const struct option[]){
            { "revoke", NULL, "Revoke the key or admin token, a proxy token's sandbox, or a placeholder",
              false },
            LOG_FILE_OPTION,
            { 0 },
        },
    .run = run,
    .is_remote = true,
};
