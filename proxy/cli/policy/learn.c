#include "cli/log/scan.h"
#include "cli/print.h"

#include "keygate/admin/learn.h"
#include "keygate/os/notice.h"

enum { LINE_WIDTH = 100 };

struct lessons {
    struct policy *policy; /* NULL if it does not load */
    json_t *rules;
    size_t counts[LESSON_UNSPELLABLE + 1];
    long long only_counted; /* refusals for want of a rule that have no lines */
};

static void take_line(void *context, json_t *line, struct slice text)
{
    (void)text;
    struct lessons *lessons = context;
    lessons->counts[learn_from(lessons->rules, line, lessons->policy)]++;
    if (text_is(line, "code", "no_rule"))
        lessons->only_counted += log_counted_refusals(line);
}

/* A long list repeats its key. */
static void print_key(const char *lead, const json_t *items, size_t width)
{
    struct buffer line = { 0 };
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *next = json_string_value(json_array_get(items, i + 1));
        buffer_printf(&line, "%s%s", line.len ? ", " : "", json_string_value(json_array_get(items, i)));
        if (!next || line.len + strlen(next) > width) {
            say("%s %s", lead, buffer_string(&line));
            buffer_truncate(&line, 0);
        }
    }
    buffer_free(&line);
}

static void print_rule(const json_t *rule)
{
    static const char *const leads[] = { "host =",       "method =",  "path =",     "git_ref =",
                                         "git_delete =", "graphql =", "mcp_tool =", "websocket =" };
    long long requests = number_at(rule, "requests");
    say("; %lld request%s", requests, requests == 1 ? "" : "s");
    if (flag_at(rule, "had_placeholder"))
        say("; With a placeholder. If the key should go here, add its 'credential' yourself.");
    say("[rule %s]", text_at(rule, "name"));
    for (size_t i = 0; i < COUNT_OF(leads); i++)
        print_key(leads[i], view_get(rule, (struct slice){ leads[i], strlen(leads[i]) - 2 }), LINE_WIDTH);
    if (!json_object_get(rule, "mcp_tool"))
        print_key("json = /method in", json_object_get(rule, "rpc_method"), SIZE_MAX);
    say("%s", "");
}

static void print_rules(const json_t *rules)
{
    json_t *profiles = json_object();
    say("; Learned from what an agent did, which may not be what it should do. Read each rule before you use it.");
    say("%s", "");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i), *names = json_object_get(rule, "profiles");
        print_rule(rule);
        for (size_t j = 0; j < json_array_size(names); j++) {
            const char *profile = json_string_value(json_array_get(names, j));
            if (!json_object_get(profiles, profile))
                json_object_set_new(profiles, profile, json_array());
            json_array_append(json_object_get(profiles, profile), json_object_get(rule, "name"));
        }
    }
    for (void *each = json_object_iter(profiles); each; each = json_object_iter_next(profiles, each)) {
        say("; Add to profile '%s':", json_object_iter_key(each));
        print_key("; rules =", json_object_iter_value(each), LINE_WIDTH);
    }
    json_decref(profiles);
}

static void report(const struct invocation *invocation, const struct lessons *lessons)
{
    size_t unjudged = lessons->counts[LESSON_NEEDS_VALUES];
    json_t *summary = json_pack("{so sI sI}", "rules", learn_finish(lessons->rules, lessons->policy),
                                "denied_by_rule", (json_int_t)lessons->counts[LESSON_DENIED], "unspellable",
                                (json_int_t)lessons->counts[LESSON_UNSPELLABLE]);
    if (unjudged > 0)
        json_object_set_new(summary, "unjudged",
                            json_pack("[{ss sI}]", "missing", "values", "count", (json_int_t)unjudged));
    if (lessons->only_counted > 0) {
        json_object_set_new(summary, "only_counted", json_integer(lessons->only_counted));
        notice("left out, since there were so many that the log only counted them: %lld",
               lessons->only_counted);
    }
    if (invocation->json)
        print_json(summary);
    else if (json_object_size(lessons->rules) > 0)
        print_rules(json_object_get(summary, "rules"));
    else if (unjudged == 0 && lessons->only_counted == 0)
        notice("there is nothing to learn: no request was only logged, or refused for want of a rule");
    if (!invocation->json && lessons->counts[LESSON_DENIED] > 0)
        notice("left out, since a deny rule, an effect or a ceiling refused them: %zu",
               lessons->counts[LESSON_DENIED]);
    if (!invocation->json && lessons->counts[LESSON_UNSPELLABLE] > 0)
        notice("left out, since a rule cannot spell their host, method or operation: %zu",
               lessons->counts[LESSON_UNSPELLABLE]);
    if (!invocation->json && unjudged > 0)
        notice("cannot be judged, since their profile has variables and the log keeps no values: %zu",
               unjudged);
    json_decref(summary);
}

static enum status run(const struct invocation *invocation)
{
    struct diagnostics ignored = { 0 };
    struct lessons lessons = { .policy = policy_load(invocation->home.policy.text, &ignored),
                               .rules = json_object() };
    if (!lessons.policy && file_exists(invocation->home.policy.text))
        notice(
            "warning: the policy does not load, so these rules may repeat or cross its own; see `keygate check`");
    enum status status = log_scan(invocation, take_line, &lessons);
    if (status == STATUS_DONE)
        report(invocation, &lessons);
    json_decref(lessons.rules);
    policy_free(lessons.policy);
    diagnostics_free(&ignored);
    return status;
}

const struct command learn_command = {
    .name = "learn",
    .summary = "Print the narrow rules that would allow what was denied or only logged",
    .details = "It changes nothing, and never proposes a credential, a private network or a wildcard host.",
    .example = "keygate learn --sandbox agent --since 1h > learned.ini",
    .options = (const struct option[]){ LOG_SCAN_OPTIONS, { 0 } },
    .run = run,
};
