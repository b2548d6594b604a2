#include "ask.h"
#include "print.h"

#include "keygate/admin/explain.h"
#include "keygate/admin/views.h"
#include "keygate/base/encoding.h"

static void print_rules(const json_t *steps)
{
    const json_t *previous = NULL;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        if (strcmp(text_at(step, "method"), text_at(previous, "method")) != 0 ||
            strcmp(text_at(step, "path"), text_at(previous, "path")) != 0) {
            say("%s", "");
            say("%s %s %s:", previous ? "Read as" : "Rules for", text_at(step, "method"),
                text_at(step, "path"));
        }
        if (flag_at(step, "matches"))
            say("  %-24s matches: %s (%s:%lld)", text_at(step, "rule"), text_at(step, "action"),
                text_at(step, "file"), number_at(step, "line"));
        else
            say("  %-24s does not match the %s", text_at(step, "rule"), text_at(step, "differs_in"));
        previous = step;
    }
}

static void print_answer(const json_t *answer)
{
    const char *rule = text_at(answer, "rule"), *address = text_at(answer, "address");
    bool refused = text_at(answer, "code")[0];
    json_t *credentials = joined(json_object_get(answer, "credentials"));
    if (refused)
        say("deny (%s): %s", text_at(answer, "code"), text_at(answer, "detail"));
    else
        say("%s", text_at(answer, "decision"));
    say("  profile      %s", text_at(answer, "profile"));
    say("  rule         %s", rule[0] ? rule : "-");
    if (text_at(answer, "reason")[0])
        say("  reason       %s", text_at(answer, "reason"));
    say("  effect       %s", text_at(answer, "effect"));
    say("  credentials  %s", json_string_value(credentials));
    if (address[0] || !refused)
        say("  address      %s", address[0] ? address : "not resolved here; try one with --address");
    json_decref(credentials);
    print_rules(json_object_get(answer, "rules"));
}

static bool add_body(json_t *question, const char *path, struct error *error)
{
    struct buffer body = { .cap = 64 * 1024 * 1024 }, text = { .cap = SIZE_MAX };
    bool ok = !path || file_read(path, &body, error);
    base64_encode(buffer_slice(&body), &text);
    input_set(question, "body", buffer_string(&text));
    ok = ok && (!text.failed || FAIL(error, "out of memory"));
    buffer_free(&body);
    buffer_free(&text);
    return ok;
}

static json_t *make_question(const struct invocation *invocation)
{
    json_t *question = json_object(), *headers = json_array();
    input_set(question, "method", invocation->arguments[0]);
    input_set(question, "url", invocation->arguments[1]);
    input_set(question, "address", option_value(invocation, "address"));
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (strcmp(invocation->options[i].name, "header") == 0)
            json_array_append_new(headers, view_text(slice_of(invocation->options[i].value)));
    }
    json_object_set_new(question, "headers", headers);
    return question;
}

/* From the file as it is now, so that an edit can be tried before `reload`. */
static enum status explain_profile(const struct invocation *invocation, const json_t *question,
                                   json_t **answer)
{
    struct diagnostics diagnostics = { 0 };
    struct state state = { .policy = policy_load(invocation->home.policy.text, &diagnostics) };
    const char *name = option_value(invocation, "profile");
    const struct profile *profile;
    struct error error;
    enum status status = STATUS_DONE;
    *answer = json_object();
    if (!state.policy) {
        print_diagnostics(&diagnostics);
        status = STATUS_USAGE;
    } else if (!policy_require_profile(state.policy, name ? name : "default", &profile, &error) ||
               !explain(&state, profile, NULL, question, *answer, &error)) {
        status = usage_error(invocation, "%s", error.text);
    }
    if (status != STATUS_DONE)
        json_decref(*answer);
    state_free(&state);
    diagnostics_free(&diagnostics);
    return status;
}

static enum status run(const struct invocation *invocation)
{
    const char *sandbox = option_value(invocation, "sandbox");
    if (sandbox && option_value(invocation, "profile"))
        return usage_error(invocation, "give --profile or --sandbox, not both");

    struct error error;
    json_t *question = make_question(invocation), *answer = NULL;
    enum status status =
        !add_body(question, option_value(invocation, "body"), &error)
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
    bool allowed = strcmp(text_at(answer, "decision"), "allow") == 0;
    json_decref(answer);
    return allowed ? STATUS_DONE : STATUS_FAILED;
}

const struct command explain_command = {
    .name = "explain",
    .arguments = "METHOD URL",
    .summary = "Show how a request would be decided, rule by rule",
    .details = "It uses no network, and exits 0 only for allow. For a tunnel, ask about CONNECT HOST:PORT.",
    .example = "keygate explain POST https://api.anthropic.com/v1/messages",
    .options =
        (const struct option[]){
            { "profile", "P", "Judge by this profile in the policy file (default: default)", false },
            { "sandbox", "S", "Judge as this sandbox, by the policy in force and the state of its keys",
              false },
            { "address", "IP", "Suppose that the host resolves to this address", false },
            { "header", "'N: V'", "Add a header; may be repeated", true },
            { "body", "FILE", "Give the request this body", false },
            { 0 },
        },
    .run = run,
};
