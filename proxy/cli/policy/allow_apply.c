/* Putting a proposal into the policy's files, and in force. If any step fails, the files are as they were. */
#include "allow.h"
#include "cli/ask.h"
#include "cli/print.h"
#include "offline.h"

#include "keygate/admin/views.h"
#include "keygate/jail/path.h"
#include "keygate/os/notice.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* What the rules that the profile gains let a sandbox do. */
struct gains {
    size_t rules;
    unsigned exposes;
    enum effect effect;
    json_t *keys;
    bool captures;
};

static bool say_the_same(const struct rule *one, const struct rule *other)
{
    size_t i = 0, j = 0;
    for (;; i++, j++) {
        i += i < one->lines.count && strcmp(one->lines.items[i].key, "until") == 0;
        j += j < other->lines.count && strcmp(other->lines.items[j].key, "until") == 0;
        if (i == one->lines.count || j == other->lines.count)
            return i == one->lines.count && j == other->lines.count;
        if (strcmp(one->lines.items[i].key, other->lines.items[j].key) != 0 ||
            !slice_equal(one->lines.items[i].value, other->lines.items[j].value))
            return false;
    }
}

static bool had_rule(const struct profile *profile, const struct rule *rule)
{
    for (size_t i = 0; i < profile->rules.count; i++) {
        if (profile->rules.items[i]->until >= rule->until && say_the_same(profile->rules.items[i], rule))
            return true;
    }
    return false;
}

static void add_gain(struct gains *gains, const struct profile *before, const struct rule *rule)
{
    enum effect effect = rule_highest_effect(rule);
    gains->rules++;
    gains->exposes |= rule_exposes(rule, effect);
    gains->effect = effect > gains->effect ? effect : gains->effect;
    gains->captures |= rule->capture.name != NULL;
    for (size_t i = 0; i < rule->credentials.count; i++)
        json_object_set_new(gains->keys, rule->credentials.items[i]->name, json_true());
    /* A captured token goes to its hosts under any rule. */
    for (size_t i = 0; i < before->rules.count; i++) {
        const struct credential *login = &before->rules.items[i]->capture;
        if (login->name && host_patterns_overlap(&login->hosts, &rule->hosts)) {
            json_object_set_new(gains->keys, login->name, json_true());
            gains->exposes |= EXPOSES_PRIVATE;
        }
    }
}

static struct gains find_gains(const struct profile *before, const struct profile *after)
{
    struct gains gains = { .keys = json_object() };
    for (size_t i = 0; i < after->rules.count; i++) {
        if (after->rules.items[i]->action != DECISION_DENY && !had_rule(before, after->rules.items[i]))
            add_gain(&gains, before, after->rules.items[i]);
    }
    json_t *names = json_array(), *unused;
    const char *name;
    json_object_foreach(gains.keys, name, unused)
        json_array_append_new(names, json_string(name));
    json_decref(gains.keys);
    gains.keys = names;
    return gains;
}

static void print_gains(const struct proposal *proposal, const struct gains *gains)
{
    static const char *const effects[EFFECTS] = {
        [EFFECT_READ] = "only read",
        [EFFECT_DRAFT] = "read, and save work that a person has yet to accept",
        [EFFECT_SUBMIT] = "send or change things that others see",
        [EFFECT_IRREVERSIBLE] = "do things that cannot be undone",
    };
    json_t *keys = joined_whole(gains->keys);
    bool has_keys = json_array_size(gains->keys) > 0;
    say("With this, every sandbox of the profile '%s' can %s, with %s%s.", proposal->addition.profile->name,
        effects[gains->effect], has_keys ? "the key of " : "no stored key",
        has_keys ? json_string_value(keys) : "");
    json_decref(keys);
    if (gains->captures)
        say("It can log in to any account, an attacker's too, and then send data to that account.");
    if (gains->exposes & EXPOSES_PRIVATE)
        say("The answers can hold your private data.");
    if (gains->exposes & EXPOSES_UNTRUSTED)
        say("The answers can hold text that strangers wrote.");
    if (gains->exposes & EXPOSES_OUTBOUND)
        say("The requests can carry data out, if only in a URL.");
}

/* A user who types a request's id may not know that it is a login. */
static bool needs_consent(const struct proposal *proposal, const struct gains *gains,
                          const struct invocation *invocation)
{
    return (json_array_size(gains->keys) > 0 || (gains->captures && proposal->request)) &&
           !option_value(invocation, "yes");
}

static bool agrees(const struct proposal *proposal, const struct gains *gains,
                   const struct invocation *invocation)
{
    char answer[16] = "";
    if (!needs_consent(proposal, gains, invocation))
        return true;
    if (!invocation->json) {
        say("This would be added:");
        proposal_print(proposal, "    ");
        print_gains(proposal, gains);
        fflush(stdout);
    }
    if (invocation->json || !isatty(STDIN_FILENO)) {
        notice("it lets requests use a key or a login, so nothing was changed; to agree, add --yes");
        return false;
    }
    fputs("Allow it? [y/N] ", stderr);
    if (fgets(answer, sizeof answer, stdin) && ascii_lower(answer[0]) == 'y')
        return true;
    notice("nothing was changed");
    return false;
}

/* A link to the file stays a link, and the file keeps its mode. */
static bool save(const struct file_text *file, struct error *error)
{
    struct file_path real;
    struct stat status;
    if (!path_resolve(file->path, &real) || access(real.text, W_OK) != 0 || stat(real.text, &status) != 0)
        return FAIL_ERRNO(error, "cannot write %s", file->path);
    if (!file_replace(real.text, buffer_slice(&file->text), status.st_mode & ALLPERMS, error))
        return false;
    if (chown(real.text, status.st_uid, status.st_gid) != 0)
        notice("warning: %s now belongs to you, or to your group", real.text);
    return true;
}

static void restore(const struct policy_edit *edit, size_t count)
{
    struct error error;
    for (size_t i = 0; i < count; i++) {
        if (!save(&edit->before[i], &error))
            notice("the edit cannot be taken back: %s", error.text);
    }
}

static enum status leave_to_user(const struct proposal *proposal, const struct error *error)
{
    notice("%s, so nothing was changed. Add these lines yourself, and run `keygate reload`:", error->text);
    proposal_print(proposal, "");
    return STATUS_FAILED;
}

static void report(const struct proposal *proposal, const struct gains *gains,
                   const struct invocation *invocation, bool is_running)
{
    const struct policy_addition *addition = &proposal->addition;
    if (invocation->json) {
        json_t *view = json_pack(
            "{sb ss so so sO ss? so so so}", "changed", gains->rules > 0, "profile", addition->profile->name,
            "sections", view_text(gains->rules ? buffer_slice(&addition->sections) : SLICE("")),
            "profile_lines", view_text(gains->rules ? buffer_slice(&addition->profile_lines) : SLICE("")),
            "credentials", gains->keys, "effect", effect_name(gains->effect), "exposes",
            view_exposures(gains->exposes), "until", view_time(proposal->until), "notes",
            view_text(buffer_slice(&proposal->notes)));
        print_json(view);
        json_decref(view);
        return;
    }
    if (gains->rules == 0) {
        say("The profile '%s' allows that already, so nothing was added.", addition->profile->name);
        return;
    }
    if (!needs_consent(proposal, gains, invocation)) {
        say("Added to %s:", addition->profile->location.file);
        proposal_print(proposal, "    ");
        print_gains(proposal, gains);
    }
    for (struct slice notes = buffer_slice(&proposal->notes); notes.len > 0;)
        say_text("", slice_next(&notes, '\n'));
    say("%s",
        is_running ? "It is in force, so a running agent can try again." : "It applies from the next start.");
}

static enum status save_and_reload(const struct proposal *proposal, const struct policy_edit *edit,
                                   const struct gains *gains, const struct invocation *invocation)
{
    struct error error;
    for (size_t i = 0; i < edit->count; i++) {
        if (!save(&edit->after[i], &error)) {
            restore(edit, i);
            return leave_to_user(proposal, &error);
        }
    }
    json_t *reply;
    enum status status = ask(invocation, "/v1/reload", NULL, json_object(), &reply);
    if (status != STATUS_DONE) {
        restore(edit, edit->count);
        notice("the edit was taken back");
        return status;
    }
    report(proposal, gains, invocation, flag_at(reply, "running"));
    json_decref(reply);
    return STATUS_DONE;
}

static enum status apply_edit(const struct proposal *proposal, const struct policy_edit *edit,
                              const struct state *edited, const struct invocation *invocation)
{
    const struct profile *profile = proposal->addition.profile;
    struct error error;
    if (proposal->request && !request_may_pass(edited, proposal->request, &error))
        return failure(&error);
    struct gains gains = find_gains(profile, policy_profile(edited->policy, profile->name));
    enum status status = STATUS_DONE;
    if (gains.rules == 0)
        report(proposal, &gains, invocation, false);
    else
        status = agrees(proposal, &gains, invocation) ? save_and_reload(proposal, edit, &gains, invocation)
                                                      : STATUS_FAILED;
    json_decref(gains.keys);
    return status;
}

enum status proposal_apply(const struct proposal *proposal, const struct invocation *invocation)
{
    const struct policy *policy = proposal->state->policy;
    struct policy_edit edit = { 0 };
    struct diagnostics diagnostics = { 0 };
    struct state edited = { 0 };
    struct error error;
    enum status status = STATUS_FAILED;
    if (proposal->is_needless)
        status = apply_edit(proposal, &edit, proposal->state, invocation);
    else if (!policy_edit_prepare(policy, &proposal->addition, &edit, &error))
        IGNORE_RESULT(leave_to_user(proposal, &error));
    else if (offline_adopt(&edited,
                           policy_load_edited(policy->files.items[0], edit.after, edit.count, &diagnostics),
                           &diagnostics))
        status = apply_edit(proposal, &edit, &edited, invocation);
    else
        notice("the policy would be invalid with this, so nothing was changed");
    state_free(&edited);
    policy_edit_free(&edit);
    return status;
}
