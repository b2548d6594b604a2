#include "check_machine.h"
#include "cli/command.h"
#include "cli/print.h"

#include "keygate/admin/views.h"
#include "keygate/os/clock.h"
#include "keygate/policy/lint.h"

static void print_unchecked(const json_t *unchecked)
{
    json_t *text = joined_whole(unchecked);
    if (json_array_size(unchecked) > 0)
        say("Not checked here: %s.", json_string_value(text));
    json_decref(text);
}

static enum status run(const struct invocation *invocation)
{
    struct diagnostics diagnostics = { 0 };
    struct policy *policy = policy_load(invocation->home.policy.text, &diagnostics);
    json_t *unchecked = json_array();
    struct error no_store;
    bool is_server = !option_value(invocation, "no-secrets") && home_check(&invocation->home, &no_store);
    if (policy) {
        check_machine(policy, &invocation->home, is_server, &diagnostics, unchecked);
        policy_lint(policy, clock_wall(), &diagnostics);
    }
    bool valid = policy && diagnostics.errors == 0, has_warnings = diagnostics.count > 0;

    if (invocation->json) {
        json_t *report = json_pack("{sb}", "valid", valid);
        view_diagnostics(&diagnostics, report);
        if (json_array_size(unchecked) > 0)
            json_object_set(report, "unchecked", unchecked);
        print_json(report);
        json_decref(report);
    } else {
        print_diagnostics(&diagnostics);
        if (valid)
            say("%s is valid. Credentials: %zu. Rules: %zu. Profiles: %zu.", invocation->home.policy.text,
                policy->credentials.count, policy->rules.count, policy->profiles.count);
        print_unchecked(unchecked);
    }
    json_decref(unchecked);
    policy_free(policy);
    diagnostics_free(&diagnostics);
    return !valid                                               ? STATUS_USAGE
           : has_warnings && option_value(invocation, "strict") ? STATUS_FAILED
                                                                : STATUS_DONE;
}

const struct command check_command = {
    .name = "check",
    .summary = "Validate the policy",
    .details =
        "It lists every error and warning with its file and line, and exits 2 on an error. With no state folder, as in CI, it needs no secrets.\n"
        "It reads the files that the policy names, but runs no command and does not open the store.",
    .example = "keygate check --config team/keygate.ini",
    .options =
        (const struct option[]){
            { "strict", NULL, "Exit 1 if there is any warning", false },
            { "no-secrets", NULL, "Pass over absent keys and logins, even if there is a state folder",
              false },
            { 0 },
        },
    .run = run,
};
