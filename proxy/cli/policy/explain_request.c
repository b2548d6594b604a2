#include "explain_request.h"
#include "allow.h"
#include "cli/log/logged.h"
#include "cli/print.h"

#include <stdio.h>

/* The log keeps no value from a body. The sealed recording of a blocked request has the cause with its value.
 */
static void add_recorded_cause(const struct invocation *invocation, json_t *line)
{
    char path[2 * NAME_SIZE];
    struct error ignored;
    json_t *input = json_object();
    bool has_more = text_at(line, "cause")[0] && name_is_valid(slice_at(line, "sandbox"));
    snprintf(path, sizeof path, "/v1/sandboxes/%s/har", text_at(line, "sandbox"));
    while (has_more) {
        struct admin_reply reply = { 0 };
        has_more = admin_send(&invocation->home, &(struct admin_call){ "POST", path, input, NULL }, &reply,
                              &ignored) &&
                   text_at(reply.body, "after")[0];
        const json_t *entries = json_object_get(reply.body, "entries");
        for (size_t i = 0; i < json_array_size(entries); i++) {
            const json_t *ours = json_object_get(json_array_get(entries, i), "_keygate");
            if (text_is(ours, "id", text_at(line, "id")) && text_at(ours, "cause")[0]) {
                json_object_set(line, "cause", json_object_get(ours, "cause"));
                has_more = false;
            }
        }
        json_object_set(input, "after", json_object_get(reply.body, "after"));
        json_decref(reply.body);
    }
    json_decref(input);
}

static void print_field(const json_t *line, const char *key)
{
    const json_t *value = json_object_get(line, key);
    json_t *text = json_is_array(value) ? joined_whole(value) : json_incref((json_t *)value);
    if (json_is_string(text))
        say("  %-12s %s", key, json_string_value(text));
    json_decref(text);
}

static void print_request(const json_t *line)
{
    static const char *const keys[] = { "time",        "sandbox",  "profile",   "rule",
                                        "cause",       "reason",   "operation", "effect",
                                        "credentials", "approval", "approver" };
    const json_t *response = json_object_get(line, "response");
    struct buffer request = { 0 };
    if (text_is(line, "decision", "deny"))
        say("deny (%s): %s", text_at(line, "code"), text_at(line, "detail"));
    else
        say("%s", text_at(line, "decision"));
    logged_describe(line, &request);
    say("  request      %s", buffer_string(&request));
    buffer_free(&request);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        print_field(line, keys[i]);
    if (text_at(response, "code")[0])
        say("  ended        %s: %s", text_at(response, "code"), text_at(response, "detail"));
    else if (number_at(response, "status") > 0)
        say("  status       %lld", number_at(response, "status"));
}

static void add_remedy(const struct invocation *invocation, json_t *line)
{
    struct diagnostics ignored = { 0 };
    struct state state = { .policy = policy_load(invocation->home.policy.text, &ignored) };
    struct proposal proposal = { 0 };
    struct error error = { "the policy is invalid; see `keygate check`" };
    bool can_allow = state.policy &&
                     proposal_begin(&proposal, &state, text_at(line, "profile"), NEVER, &error) &&
                     propose_request(&proposal, line, &error);
    json_t *remedy = !can_allow ? json_sprintf("`keygate allow` cannot help: %s", error.text)
                     : proposal.is_needless
                         ? json_string("The policy allows it now.")
                         : json_sprintf("`keygate allow %s` would add:", text_at(line, "id"));
    json_object_set(line, "remedy", remedy);
    if (!invocation->json) {
        say("%s", "");
        say("%s", json_string_value(remedy) ? json_string_value(remedy) : "");
        if (can_allow && !proposal.is_needless)
            proposal_print(&proposal, "    ");
    }
    json_decref(remedy);
    proposal_free(&proposal);
    state_free(&state);
    diagnostics_free(&ignored);
}

enum status explain_request(const struct invocation *invocation)
{
    struct error error;
    if (!logged_is_id(invocation->arguments[0]))
        return usage_error(invocation, "give a request's id, of 16 hex digits, or a method and a URL");
    for (const struct option *option = invocation->command->options; option->name; option++) {
        if (option_value(invocation, option->name) && strcmp(option->name, "file") != 0)
            return usage_error(invocation, "a logged request is explained as it was, so --%s cannot apply",
                               option->name);
    }
    if (invocation->home.remote)
        return usage_error(invocation, "a request's id is looked up in the log, so run this on the server");
    json_t *line = logged_find(invocation, invocation->arguments[0], &error);
    if (!line)
        return failure(&error);
    add_recorded_cause(invocation, line);
    if (!invocation->json)
        print_request(line);
    if (text_is(line, "decision", "deny") && text_at(line, "profile")[0])
        add_remedy(invocation, line);
    if (invocation->json)
        print_json(line);
    bool allowed = text_is(line, "decision", "allow");
    json_decref(line);
    return allowed ? STATUS_DONE : STATUS_FAILED;
}
