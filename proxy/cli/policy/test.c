#include "cli/ask.h"
#include "cli/print.h"
#include "offline.h"

#include "keygate/admin/explain.h"
#include "keygate/admin/views.h"
#include "keygate/os/notice.h"
#include "keygate/policy/variables.h"

#include <sys/stat.h>

static void compare(const struct policy_test *test, const json_t *answer, struct error *problem)
{
    const struct {
        const char *key, *expected;
    } parts[] = {
        { "decision", test->decision },
        { "code", test->code },
        { "rule", test->rule },
        { "effect", effect_name(test->effect) },
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *found = text_at(answer, parts[i].key), *rule = text_at(answer, "rule");
        if (!parts[i].expected || strcmp(parts[i].expected, found) == 0)
            continue;
        error_format(problem, "expected the %s %s, but got %s (%s%s%s%s)", parts[i].key, parts[i].expected,
                     found[0] ? found : "none", rule[0] ? "rule " : "no rule matches", rule,
                     text_at(answer, "detail")[0] && rule[0] ? ": " : "",
                     rule[0] ? text_at(answer, "detail") : "");
        return;
    }
}

/* Without its values every request is denied, so a test that expects that must say so by its code. */
static bool check_values(const struct policy_test *test, struct error *problem)
{
    struct buffer values = { 0 };
    bool ok = true;
    for (size_t i = 0; ok && i < test->assignments.count; i++)
        ok = values_add(&values, slice_of(test->assignments.items[i]), problem);
    ok = ok && (slice_equal(slice_of(test->code), SLICE("denied")) ||
                profile_check_values(test->profile, buffer_slice(&values), problem));
    buffer_free(&values);
    return ok;
}

static json_t *run_test(const struct state *state, const struct policy_test *test)
{
    json_t *question = json_pack("{so so so}", "headers", view_texts(test->headers), "push",
                                 view_texts(test->pushes), "set", view_texts(test->assignments));
    json_t *answer = json_object();
    struct error problem = { "" };
    input_set(question, "method", test->method);
    input_set(question, "url", test->url);
    input_set(question, "address", test->address);
    input_set(question, "ceiling", effect_name(test->ceiling));
    if (check_values(test, &problem) && input_set_body(question, test->body_path, test->body, &problem) &&
        explain(state, test->profile, NULL, question, answer, &problem))
        compare(test, answer, &problem);
    json_decref(question);
    json_decref(answer);
    return json_pack("{ss so si sb so}", "name", test->name, "file", view_text(slice_of(test->location.file)),
                     "line", (int)test->location.line, "passed", !problem.text[0], "problem",
                     problem.text[0] ? view_text(slice_of(problem.text)) : json_null());
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* `only` names the file whose tests are run, or is NULL for all. */
static void run_tests(const struct state *state, const char *only, json_t *results)
{
    for (size_t i = 0; i < state->policy->tests.count; i++) {
        const struct policy_test *test = state->policy->tests.items[i];
        if (!only || is_same_file(only, test->location.file))
            json_array_append_new(results, run_test(state, test));
    }
}

static bool test_preset(const struct service *service, json_t *results)
{
    const struct preset_file *preset = service->preset;
    struct state state = { 0 };
    struct diagnostics diagnostics = { 0 };
    struct buffer name = { 0 };
    buffer_printf(&name, "%s%s", service->has_preset_file ? "" : "preset ", preset->name);
    bool valid =
        offline_adopt(&state, policy_compile(buffer_string(&name), preset->text, &diagnostics), &diagnostics);
    if (valid)
        run_tests(&state, NULL, results);
    state_free(&state);
    buffer_free(&name);
    return valid;
}

static bool is_first_use_of_preset(const struct policy *policy, size_t index)
{
    const struct preset_file *preset = policy->services.items[index]->preset;
    for (size_t i = 0; preset && i < index; i++) {
        if (strcmp(policy->services.items[i]->preset->name, preset->name) == 0)
            return false;
    }
    return preset != NULL;
}

static bool test_policy(const char *path, json_t *results)
{
    struct state state = { 0 };
    bool valid = offline_load(&state, path);
    if (valid)
        run_tests(&state, NULL, results);
    for (size_t i = 0; valid && i < state.policy->services.count; i++) {
        if (is_first_use_of_preset(state.policy, i))
            valid = test_preset(state.policy->services.items[i], results);
    }
    state_free(&state);
    return valid;
}

static bool is_included(const char *main_path, const char *path)
{
    struct diagnostics ignored = { 0 };
    struct policy *policy = policy_load(main_path, &ignored);
    bool found = false;
    for (size_t i = 1; policy && i < policy->files.count; i++)
        found |= is_same_file(path, policy->files.items[i]) &&
                 !policy_has_preset_file(policy, policy->files.items[i]);
    policy_free(policy);
    diagnostics_free(&ignored);
    return found;
}

static bool test_file(const char *main_path, const char *path, json_t *results)
{
    bool included = is_included(main_path, path);
    if (!included && (is_same_file(main_path, path) || !policy_file_holds_only_tests(path)))
        return test_policy(path, results);
    struct state state = { 0 };
    struct diagnostics diagnostics = { 0 };
    bool valid = offline_adopt(&state, policy_load_with(main_path, included ? NULL : path, &diagnostics),
                               &diagnostics);
    if (valid)
        run_tests(&state, path, results);
    state_free(&state);
    return valid;
}

static enum status report(const struct invocation *invocation, json_t *results)
{
    size_t count = json_array_size(results), failed = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *result = json_array_get(results, i);
        failed += !flag_at(result, "passed");
        if (!flag_at(result, "passed") && !invocation->json)
            say("%s:%lld: test '%s' failed: %s", text_at(result, "file"), number_at(result, "line"),
                text_at(result, "name"), text_at(result, "problem"));
    }
    if (invocation->json) {
        json_t *summary = json_pack("{sI sI sO}", "passed", (json_int_t)(count - failed), "failed",
                                    (json_int_t)failed, "tests", results);
        print_json(summary);
        json_decref(summary);
    } else if (count > 0) {
        say("%zu passed, %zu failed.", count - failed, failed);
    }
    if (count == 0)
        notice("there is no [test] section to run; `keygate test --help` shows how to write one");
    return count > 0 && failed == 0 ? STATUS_DONE : STATUS_FAILED;
}

static enum status run(const struct invocation *invocation)
{
    const char *main_path = invocation->home.policy.text;
    json_t *results = json_array();
    bool valid = invocation->arguments[0] || test_policy(main_path, results);
    for (size_t i = 0; i < ARGUMENTS_MAX && invocation->arguments[i]; i++)
        valid &= test_file(main_path, invocation->arguments[i], results);
    enum status status = valid ? report(invocation, results) : STATUS_USAGE;
    json_decref(results);
    return status;
}

const struct command test_command = {
    .name = "test",
    .arguments = "[FILE...]",
    .summary = "Check the policy against its [test] sections",
    .details =
        "It also runs the tests of the presets in use, and needs no `init` and no network. A FILE that is included,\n"
        "or that holds only tests, is checked against the policy; any other is taken as a policy of its own.\n\n"
        "  [test deals-cannot-be-deleted]\n"
        "  request = DELETE https://crm.example.com/v2/deals/7\n"
        "  expect = deny",
    .example = "keygate test --config team/keygate.ini",
    .run = run,
};
