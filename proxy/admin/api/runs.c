/* What `keygate run` asks over its channel, which holds one sandbox for as long as it is open. */
#include "handlers.h"

#include "keygate/keys/capture.h"
#include "keygate/net/dial.h"

#include <fcntl.h>

static bool require_channel(struct call *call, bool with_sandbox)
{
    if (!call->run || !call->run->sandbox == with_sandbox)
        return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                           "this call belongs to `keygate run`, and is out of its order");
    return with_sandbox || !call->state->draining ||
           CHANGE_FAIL(&call->change, CHANGE_REFUSED, "the server is stopping");
}

/* The server's policy is the one in force, whichever the command was given. */
static void output_paths(struct call *call, const struct profile *profile)
{
    const struct policy *policy = call->state->policy;
    json_t *hidden = view_texts(policy->files);
    for (size_t i = 0; i < policy->named_files.count; i++)
        json_array_append_new(hidden, view_text(slice_of(policy->named_files.items[i])));
    for (size_t i = 0; i < policy->source_arguments.count; i++) {
        if (file_is_regular(policy->source_arguments.items[i]))
            json_array_append_new(hidden, view_text(slice_of(policy->source_arguments.items[i])));
    }
    output(call, "hidden", hidden);
    output(call, "source_files", view_texts(policy->source_files));
    output(call, "include_folders", view_texts(policy->include_folders));
    output(call, "audit", view_text(slice_of(call->control->log_path.text)));
    output(call, "ro", view_texts(profile->readable));
    output(call, "rw", view_texts(profile->writable));
}

/* For connections that are made directly, the jail listens on 80 and 443, and on these. */
static json_t *view_other_ports(const struct profile *profile)
{
    json_t *targets = json_array();
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = profile->rules.items[i];
        for (size_t j = 0; rule->action != DECISION_DENY && j < rule->hosts.count; j++) {
            const struct host_pattern *host = &rule->hosts.items[j];
            if (host->port != 80 && host->port != 443 && host->kind != HOST_RANGE)
                json_array_append_new(targets,
                                      json_sprintf("%s%s:%u", host->kind == HOST_EXACT ? "" : "*",
                                                   host->kind == HOST_ANY ? "" : host->name, host->port));
        }
    }
    return targets;
}

/* By these, `run` knows whether a login in the kept home still works. */
static json_t *view_captured(const struct call *call, const struct sandbox *sandbox)
{
    json_t *placeholders = json_array();
    LIST_EACH(link, &sandbox->captured) {
        const struct captured *captured = CONTAINER_OF(link, struct captured, link);
        if (captured->token && policy_credential(call->state->policy, captured->credential))
            json_array_append_new(placeholders, json_string(captured->placeholder.text));
    }
    return placeholders;
}

/* What git is told in the environment, for an agent that takes it out of there. */
static json_t *view_git_logins(const struct sandbox *sandbox, const struct profile *profile)
{
    json_t *logins = json_array();
    for (size_t i = 0; i < profile->credentials.count; i++) {
        const struct credential *credential = profile->credentials.items[i];
        for (size_t j = 0; j < credential->git_hosts.count; j++)
            json_array_append_new(
                logins,
                json_pack("{ss ss ss so}", "credential", credential->name, "host",
                          credential->git_hosts.items[j], "user", credential->git_user, "password",
                          json_sprintf("%s%s", credential->prefix,
                                       identity_placeholder(&sandbox->identity, credential->name).text)));
    }
    return logins;
}

static json_t *view_keyless(const struct call *call, const struct sandbox *sandbox,
                            const struct profile *profile)
{
    json_t *names = json_array();
    for (size_t i = 0; i < profile->credentials.count; i++) {
        const struct stored_secret *secret =
            state_secret_for(call->state, sandbox, profile->credentials.items[i]->name);
        if (!secret || secret_is_revoked(secret) || secret_is_missing(secret))
            json_array_append_new(names, json_string(profile->credentials.items[i]->name));
    }
    return names;
}

bool handle_run_folders(struct call *call)
{
    json_t *folders = json_object();
    for (size_t i = 0; call->state->policy && i < call->state->policy->profiles.count; i++) {
        const struct profile *profile = call->state->policy->profiles.items[i];
        if (profile->folders.count > 0)
            json_object_set_new(folders, profile->name, view_texts(profile->folders));
    }
    output(call, "folders", folders);
    return true;
}

void output_run(struct call *call, const struct sandbox *sandbox, const struct profile *profile,
                const struct whereabouts *where)
{
    output(call, "other_ports", view_other_ports(profile));
    output(call, "credentials_to_add", view_keyless(call, sandbox, profile));
    output(call, "captured", view_captured(call, sandbox));
    output(call, "git_logins", view_git_logins(sandbox, profile));
    output_environment(call, sandbox, where);
    output_sandbox(call, sandbox);
}

bool handle_run_begin(struct call *call)
{
    struct sandbox_record wanted = { .ttl = RUN_TTL, .is_run = true };
    struct whereabouts where;
    const struct profile *profile;
    struct run_facts facts = { flag_at(call->input, "has_history"), input_bytes(call, "background") };
    if (!require_channel(call, false) || !input_sandbox(call, &wanted, &profile) ||
        !input_whereabouts(call, &where) || !change_run_begin(call->control, &call->change, &wanted, facts))
        return false;
    call->run->sandbox = state_sandbox(call->state, wanted.name);
    where.needs_no_login = json_is_true(json_object_get(call->input, "jailed"));
    output_paths(call, profile);
    output(call, "forward", view_ports(&profile->forward));
    output(call, "publish", view_ports(&profile->publish));
    output(call, "policy_edited", json_boolean(policy_is_edited(call->state->policy)));
    output(call, "warnings", disk_view_warnings(call->control, true));
    output_run(call, call->run->sandbox, profile, &where);
    return true;
}

bool handle_run_rejoin(struct call *call)
{
    struct sandbox *sandbox;
    struct sandbox_record as_begun = { 0 };
    if (!require_channel(call, false) || !input_name(call, "name", NULL, as_begun.name) ||
        !input_name(call, "profile", NULL, as_begun.profile) || !input_values(call, &as_begun.values) ||
        !input_budgets(call, &as_begun.budgets) || !require_sandbox(call, as_begun.name, &sandbox))
        return false;
    if (!slice_to_number(input_bytes(call, "id"), INT64_MAX, &as_begun.id) ||
        (input_bytes(call, "ceiling").len > 0 &&
         !effect_parse(input_bytes(call, "ceiling"), &as_begun.ceiling)))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "the id or the ceiling is malformed");
    if (!change_run_rejoin(call->control, &call->change, sandbox, &as_begun, input_bytes(call, "background")))
        return false;
    call->run->sandbox = sandbox;
    roster_shared()->runs_to_rejoin--;
    return true;
}

static bool input_ports(struct call *call, struct run_ports *ports)
{
    uint64_t meeting = 0;
    struct error error;
    if (!ports_from_view(json_object_get(call->input, "forward"), &ports->forward, &error) ||
        !ports_from_view(json_object_get(call->input, "publish"), &ports->publish, &error))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "%s", error.text);
    ports->meeting =
        slice_to_number(input_bytes(call, "meeting"), UINT16_MAX, &meeting) ? (uint16_t)meeting : 0;
    for (size_t i = 0; i < ports->forward.count; i++) {
        struct route route;
        route_to_loopback(ports->forward.items[i], &route);
        for (size_t j = 0; j < route.count; j++) {
            if (standing_of_address(call->state, &(struct origin){ 0 }, &route.items[j]).is_ours)
                return CHANGE_FAIL(&call->change, CHANGE_REFUSED,
                                   "port %u is keygate's own, so it cannot be forwarded",
                                   ports->forward.items[i]);
        }
    }
    return true;
}

bool handle_run_listen(struct call *call)
{
    struct run_ports ports = { 0 };
    if (!require_channel(call, true) || !input_ports(call, &ports))
        return false;
    int listener = fcntl(call->run->passed, F_DUPFD_CLOEXEC, 0);
    return listener >= 0
               ? change_run_admit(call->control, &call->change, call->run->sandbox, listener, &ports)
               : CHANGE_FAIL(&call->change, CHANGE_FAILED,
                             "the server has no descriptor for the jail's listener");
}

bool handle_run_watch(struct call *call)
{
    if (!require_channel(call, true))
        return false;
    call->run->is_watching = true;
    call->run->items_told = call->run->sandbox->inbox.filed;
    return true;
}

/* By the weights, a remote run ranks the refusals of several nodes. */
static json_t *view_side(const struct tally_side *side, bool with_weights)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < side->count; i++) {
        const struct tally_row *row = &side->rows[i];
        json_array_append_new(rows,
                              json_pack("{so* so ss* sI ss* so* so*}", "weight",
                                        row->code && with_weights ? json_integer(row->weight) : NULL, "what",
                                        view_text(slice_of(row->what)), "code", row->code, "count",
                                        (json_int_t)row->count, "id", row->code ? row->id.text : NULL,
                                        "cause", row->cause[0] ? view_text(slice_of(row->cause)) : NULL,
                                        "needs_edit", row->needs_edit ? json_true() : NULL));
    }
    return json_pack("{sI so}", "total", (json_int_t)side->total, "first", rows);
}

void output_tally(struct call *call, struct tally *tally)
{
    tally_rank(tally);
    static const char *const names[TALLY_SIDES] = { "allowed", "refused", "queued", "mocked" };
    for (size_t i = 0; i < TALLY_SIDES; i++)
        output(call, names[i], view_side(&tally->sides[i], tally->serial != 0));
    output(call, "usage", usage_totals_view(tally->usage));
}

bool handle_run_end(struct call *call)
{
    if (!require_channel(call, true))
        return false;
    IGNORE_RESULT(output_budgets(call, call->run->sandbox, &call->change.warning)); /* the run must end */
    struct tally *tally = change_run_end(call->control, &call->change, call->run->sandbox);
    output_tally(call, tally);
    tally_free(tally);
    call->run->sandbox = NULL;
    return call->change.result == CHANGE_DONE;
}
