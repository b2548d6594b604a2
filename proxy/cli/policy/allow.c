#include "allow.h"
#include "cli/ask.h"
#include "cli/log/logged.h"
#include "cli/print.h"
#include "offline.h"

#include "keygate/admin/replay.h"
#include "keygate/jail/path.h"
#include "keygate/os/clock.h"
#include "keygate/os/notice.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define RECENT HOUR

/* A rule, a service, or SERVICE.GROUP. */
static bool is_in_policy(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->rules.count; i++) {
        if (strcmp(policy->rules.items[i]->name, name) == 0 &&
            policy->rules.items[i]->action != DECISION_DENY)
            return true;
    }
    return policy_service(policy, name) != NULL;
}

/* Such as github.drafts, which would pass for a host. */
static bool looks_like_group(struct slice target)
{
    slice_next(&target, '.');
    for (enum effect each = EFFECT_READ; each < EFFECTS; each++) {
        if (slice_starts_with(target, slice_of(effect_name(each))))
            return !slice_has(target, '.');
    }
    return slice_starts_with(target, SLICE(LOGIN_GROUP)) && !slice_has(target, '.');
}

static bool propose(struct proposal *proposal, const struct invocation *invocation, const json_t *request,
                    struct error *error)
{
    const char *target = invocation->arguments[0];
    if (request)
        return propose_request(proposal, request, error);
    if (is_package_manager(target))
        return propose_registries(proposal, invocation, target, error);
    if (is_in_policy(proposal->state->policy, target)) {
        proposal_list(proposal, target);
        return true;
    }
    if (looks_like_group(slice_of(target)) && !strchr(target, ':'))
        return FAIL(
            error,
            "the policy has no such service, or the service no such group; `keygate presets` lists them");
    return propose_host(proposal, target, error);
}

static enum status allow(const struct invocation *invocation, const struct state *state,
                         const json_t *request, millis until)
{
    const char *profile = option_value(invocation, "profile");
    struct proposal proposal;
    struct error error;
    json_t *line = json_copy((json_t *)request);
    if (profile && line)
        json_object_set_new(line, "profile", view_text(slice_of(profile)));
    if (!profile)
        profile = text_at(line, "profile")[0] ? text_at(line, "profile") : "default";
    bool ok = proposal_begin(&proposal, state, profile, until, &error) &&
              propose(&proposal, invocation, line, &error);
    enum status status = ok ? proposal_apply(&proposal, invocation) : failure(&error);
    proposal_free(&proposal);
    json_decref(line);
    return status;
}

static void print_refusals(const json_t *lines)
{
    json_t *rows = json_pack("[[ssssss]]", "", "ID", "WHEN", "PROFILE", "SANDBOX", "REQUEST");
    struct buffer request = { 0 };
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        buffer_truncate(&request, 0);
        logged_describe(line, &request);
        json_array_append_new(rows, json_pack("[osssso]", json_sprintf("%zu", i + 1), text_at(line, "id"),
                                              when_at(line, "time").text, text_at(line, "profile"),
                                              text_at(line, "sandbox"), view_text(buffer_slice(&request))));
    }
    buffer_free(&request);
    print_table(rows);
}

/* NULL if the user picks none. */
static const json_t *pick(const json_t *lines)
{
    char answer[16] = "";
    uint64_t number;
    fflush(stdout);
    fputs("Allow which? Type its number, or Enter for none: ", stderr);
    if (!fgets(answer, sizeof answer, stdin) ||
        !slice_to_number(slice_trim(slice_first_line(slice_of(answer))), json_array_size(lines), &number) ||
        number == 0)
        return NULL;
    return json_array_get(lines, number - 1);
}

static enum status list_refusals(const struct invocation *invocation, const struct state *state, millis until)
{
    struct error error;
    json_t *lines =
        logged_refusals(invocation, clock_wall() - RECENT, option_value(invocation, "profile"), &error);
    if (!lines)
        return failure(&error);
    for (size_t i = json_array_size(lines); i-- > 0;) {
        struct replayed now = replay(state, json_array_get(lines, i), clock_wall());
        if (!now.missing && !now.verdict.refusal.code)
            json_array_remove(lines, i);
    }
    const json_t *picked = NULL;
    if (invocation->json) {
        print_json(lines);
    } else if (json_array_size(lines) == 0) {
        say("In the last hour, nothing was refused that still lacks a rule.");
    } else {
        print_refusals(lines);
        if (isatty(STDIN_FILENO))
            picked = pick(lines);
        else
            say("Allow one with `keygate allow ID`.");
    }
    enum status status = picked ? allow(invocation, state, picked, until) : STATUS_DONE;
    json_decref(lines);
    return status;
}

static enum status allow_target(const struct invocation *invocation, const struct state *state, millis until)
{
    const char *target = invocation->arguments[0];
    if (!target)
        return list_refusals(invocation, state, until);
    struct error error;
    json_t *request = NULL;
    if (logged_is_id(target) && !(request = logged_find(invocation, target, &error)))
        return failure(&error);
    enum status status = allow(invocation, state, request, until);
    json_decref(request);
    return status;
}

/* A reload would put in force edits that may be half done, or would read another file than the one that is
 * edited. */
static enum status check_server(const struct invocation *invocation, struct file_path *policy)
{
    json_t *server;
    enum status status = ask(invocation, "/v1/status", NULL, NULL, &server);
    if (status != STATUS_DONE)
        return status;
    struct file_path asked, used;
    struct error error;
    *policy = file_path_join("", text_at(server, "policy"));
    if (option_value(invocation, "config") &&
        !(path_resolve(invocation->home.policy.text, &asked) && path_resolve(policy->text, &used) &&
          strcmp(asked.text, used.text) == 0)) {
        error_format(&error, "a server is running with the policy %s, so --config cannot apply",
                     policy->text);
        status = failure(&error);
    } else if (flag_at(server, "policy_edited")) {
        notice(
            "warning: the policy has other edits that are not in force, and a change here reloads them too");
    }
    json_decref(server);
    return status;
}

static enum status run(const struct invocation *invocation)
{
    const char *duration = option_value(invocation, "for");
    millis span = 0;
    if (duration && !duration_parse(slice_of(duration), &span))
        return usage_error(invocation, "--for takes a duration, such as 30m or 8h");
    struct error error;
    if (!home_check(&invocation->home, &error))
        return failure(&error);

    /* Two of these at once would each write the file without the other's lines. */
    int lock = open(invocation->home.folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0) {
        notice("waiting for another `keygate allow` to finish");
        flock(lock, LOCK_EX);
    }
    struct file_path policy;
    struct state state = { 0 };
    enum status status = check_server(invocation, &policy);
    if (status == STATUS_DONE)
        status = offline_load(&state, policy.text)
                     ? allow_target(invocation, &state, duration ? clock_wall() + span : NEVER)
                     : STATUS_USAGE;
    state_free(&state);
    if (lock >= 0)
        close(lock);
    return status;
}

const struct command allow_command = {
    .name = "allow",
    .arguments = "[WHAT]",
    .summary = "Add a rule to the policy, and put it in force",
    .details =
        "WHAT is a host, to read with no key; a refused request's id; npm, pip, cargo or go, to install packages;\n"
        "or a rule or group such as github.draft. With none, it lists what was just refused.\n"
        "It lifts no deny, and asks before it lets a request use a key.",
    .example = "keygate allow docs.example.com --for 2h",
    .options =
        (const struct option[]){
            { "profile", "P", "The profile to add to (default: the request's, or default)", false },
            { "for", "D", "Let it lapse after this long", false },
            { "yes", NULL, "Agree to the use of a key without being asked", false },
            { 0 },
        },
    .run = run,
};
