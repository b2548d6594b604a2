#include "cli/ask.h"
#include "cli/print.h"
#include "explain_request.h"
#include "offline.h"

#include "keygate/admin/explain.h"
#include "keygate/admin/views.h"
#include "keygate/policy/usage_formats.h"

static bool share(const json_t *one, const json_t *other, const char *key)
{
    return strcmp(text_at(one, key), text_at(other, key)) == 0;
}

/* How far through its conditions a rule got. */
static size_t progress_of(const json_t *step)
{
    enum mismatch failed = mismatch_of_key(text_at(step, "differs_in"));
    return failed == MISMATCH_NONE ? SIZE_MAX : failed;
}

static void print_step(const json_t *step)
{
    if (flag_at(step, "matches"))
        say("  %-24s matches: %s (%s:%lld)", text_at(step, "rule"), text_at(step, "action"),
            text_at(step, "file"), number_at(step, "line"));
    else if (text_at(step, "unreadable")[0])
        say("  %-24s cannot tell: %s", text_at(step, "rule"), text_at(step, "unreadable"));
    else if (text_is(step, "differs_in", "action"))
        say("  %-24s is for requests, and allows no tunnel", text_at(step, "rule"));
    else if (progress_of(step) == MISMATCH_UNTIL)
        say("  %-24s has lapsed", text_at(step, "rule"));
    else
        say("  %-24s does not match the %s", text_at(step, "rule"), text_at(step, "differs_in"));
}

/* A preset's group is many rules with one name, and is shown as the one that came closest. */
static void print_rules(const json_t *steps)
{
    const json_t *previous = NULL, *closest = NULL;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i), *next = json_array_get(steps, i + 1);
        if (!share(step, previous, "method") || !share(step, previous, "path")) {
            say("%s", "");
            say("%s %s%s%s:", previous ? "Read as" : "Rules for", text_at(step, "method"),
                slice_at(step, "path").len > 0 ? " " : "", text_at(step, "path"));
        }
        closest = !closest || progress_of(step) > progress_of(closest) ? step : closest;
        if (!share(step, next, "rule") || !share(step, next, "method") || !share(step, next, "path")) {
            print_step(closest);
            closest = NULL;
        }
        previous = step;
    }
}

static void print_list(const json_t *answer, const char *key, bool even_if_empty)
{
    json_t *list = joined_whole(json_object_get(answer, key));
    if (even_if_empty || json_array_size(json_object_get(answer, key)) > 0)
        say("  %-12s %s", key, json_string_value(list));
    json_decref(list);
}

static void print_answer(const json_t *answer)
{
    const char *rule = text_at(answer, "rule"), *address = text_at(answer, "address");
    bool refused = text_at(answer, "code")[0];
    if (refused)
        say("deny (%s): %s", text_at(answer, "code"), text_at(answer, "detail"));
    else
        say("%s%s", text_at(answer, "decision"),
            flag_at(answer, "depends_on_address") ? ", at some addresses" : "");
    say("  profile      %s", text_at(answer, "profile"));
    say("  rule         %s", rule[0] ? rule : "-");
    if (text_at(answer, "cause")[0])
        say("  cause        %s", text_at(answer, "cause"));
    if (text_at(answer, "reason")[0])
        say("  reason       %s", text_at(answer, "reason"));
    print_list(answer, "operation", false);
    say("  effect       %s", text_at(answer, "effect"));
    if (!refused)
        print_list(answer, "exposes", true);
    if (flag_at(answer, "trifecta"))
        say("  trifecta     it is outbound, and the sandbox has read both private and untrusted data");
    if (text_at(answer, "grant")[0])
        say("  grant        %s, without which it would wait for a person", text_at(answer, "grant"));
    print_list(answer, "credentials", true);
    print_list(answer, "limits", false);
    if (address[0] || !refused)
        say("  address      %s", address[0] ? address : "not resolved here; try one with --address");
    if (text_at(answer, "country")[0])
        say("  country      %s", text_at(answer, "country"));
    if (number_at(answer, "asn") != 0)
        say("  asn          %lld", number_at(answer, "asn"));
    print_rules(json_object_get(answer, "rules"));
}

static json_t *make_question(const struct invocation *invocation)
{
    json_t *question = json_object();
    input_set(question, "method", invocation->arguments[0]);
    input_set(question, "url", invocation->arguments[1]);
    input_set(question, "address", option_value(invocation, "address"));
    input_set(question, "ceiling", option_value(invocation, "ceiling"));
    json_object_set_new(question, "headers", option_values(invocation, "header"));
    if (option_value(invocation, "push"))
        json_object_set_new(question, "push", option_values(invocation, "push"));
    if (option_value(invocation, "set"))
        json_object_set_new(question, "set", option_values(invocation, "set"));
    return question;
}

/* From the file as it is now, so that an edit can be tried before `reload`. */
static enum status explain_profile(const struct invocation *invocation, const json_t *question,
                                   json_t **answer)
{
    struct state state = { 0 };
    const char *name = option_value(invocation, "profile");
    const struct profile *profile;
    struct error error;
    enum status status = STATUS_DONE;
    *answer = json_object();
    if (!offline_load(&state, invocation->home.policy.text))
        status = STATUS_USAGE;
    else if (!usage_formats_load(&state.usage_formats, &state.arena, &error))
        status = failure(&error);
    else if (!policy_require_profile(state.policy, name ? name : "default", &profile, &error) ||
             !explain(&state, profile, NULL, question, *answer, &error))
        status = usage_error(invocation, "%s", error.text);
    if (status != STATUS_DONE)
        json_decref(*answer);
    state_free(&state);
    return status;
}

static enum status run(const struct invocation *invocation)
{
    const char *sandbox = option_value(invocation, "sandbox");
    if (!invocation->arguments[1])
        return explain_request(invocation);
    if (option_value(invocation, "file"))
        return usage_error(invocation, "--file goes with the id of a logged request");
    if (sandbox && option_value(invocation, "profile"))
        return usage_error(invocation, "give --profile or --sandbox, not both");
    if (sandbox && option_value(invocation, "ceiling"))
        return usage_error(invocation, "a sandbox has its own ceiling, so --ceiling goes with --profile");
    if (sandbox && option_value(invocation, "set"))
        return usage_error(invocation, "a sandbox has its own values, so --set goes with --profile");

    if (!sandbox && invocation->home.remote)
        return usage_error(
            invocation,
            "a server explains only for a --sandbox; for a profile, name a copy of its policy with --config");

    struct error error;
    json_t *question = make_question(invocation), *answer = NULL;
    enum status status =
        !input_set_body(question, option_value(invocation, "body"), NULL, &error)
            ? usage_error(invocation, "%s", error.text)
        : sandbox ? ask(invocation, "/v1/sandboxes/{}/explain", sandbox, json_incref(question), &answer)
                  : explain_profile(invocation, question, &answer);
    json_decref(question);
    if (status != STATUS_DONE)
        return status;
    if (invocation->json)
        print_json(answer);
    else
        print_answer(answer);
    bool allowed = text_is(answer, "decision", "allow");
    json_decref(answer);
    return allowed ? STATUS_DONE : STATUS_FAILED;
}

const struct command explain_command = {
    .name = "explain",
    .arguments = "METHOD|ID [URL]",
    .summary = "Show how a request would be decided, or why a logged one was",
    .details =
        "Give a method and a URL, or the id that a refusal or the log shows. For a tunnel, ask about CONNECT HOST:PORT.\n"
        "It uses no network, and exits 0 only for allow.\n"
        "Without --sandbox there are no placeholders, so any key in the request counts as someone else's.",
    .example = "keygate explain POST https://api.anthropic.com/v1/messages",
    .options =
        (const struct option[]){
            { "profile", "P", "Judge by this profile in the policy file (default: default)", false },
            { "sandbox", "S",
              "Judge as this sandbox, by the policy in force and the state of its keys and limits", false },
            { "ceiling", "EFFECT", "Suppose a sandbox with this ceiling", false },
            { "set", "NAME=VALUE", "Suppose a sandbox with this value; may be repeated", true },
            { "address", "IP", "Suppose that the host resolves to this address", false },
            { "header", "'N: V'", "Add a header; may be repeated", true },
            { "body", "FILE", "Give the request this body; without a Content-Type, its type is guessed",
              false },
            { "push", "REF", "Make the body a git push to this ref, or with :REF a delete; may be repeated",
              true },
            { "file", "PATH",
              "Look for the id in this copy of the log, or a folder of nodes' logs; may be repeated", true },
            { 0 },
        },
    .run = run,
    .is_remote = true,
};
