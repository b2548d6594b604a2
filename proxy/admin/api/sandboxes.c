/* sandbox create, env, renew, revoke and list */
#include "handlers.h"

#include "keygate/policy/variables.h"

#define DEFAULT_TTL DAY

static json_t *view_sandbox(const struct call *call, const struct sandbox *sandbox)
{
    static const char *const pausers[] = {
        [PAUSE_BY_PERSON] = "person", [PAUSE_BY_QUARANTINE] = "quarantine"
    };
    const struct sandbox_record *record = &sandbox->record;
    json_t *withdrawn = json_array();
    LIST_EACH(link, &sandbox->withdrawn)
        json_array_append_new(withdrawn, json_string(CONTAINER_OF(link, struct named_link, link)->name));
    return json_pack(
        "{ss sI ss so so ss? ss so so ss? so si sI sI so so sI ss?}", "name", record->name, "id",
        (json_int_t)record->id, "profile", record->profile, "owner", view_owner(record->owner), "set",
        view_parts(record->values, '\n'), "ceiling", effect_name(record->ceiling), "state",
        sandbox_state_name(call->state, sandbox, call->now), "created", view_time(record->created), "expires",
        view_time(record->expires), "from", record->has_source ? cidr_format(&record->source).text : NULL,
        "revoked_credentials", withdrawn, "connections", (int)sandbox->load.connections, "allowed",
        (json_int_t)sandbox->usage.allowed, "denied", (json_int_t)sandbox->usage.denied, "last_use",
        view_time(sandbox->usage.last_use), "marks", view_exposures(sandbox->marks.in_force), "waiting",
        (json_int_t)sandbox->inbox.items.count, "paused_by", pausers[record->paused]);
}

bool output_sandbox(struct call *call, const struct sandbox *sandbox)
{
    json_object_update_new(call->output, view_sandbox(call, sandbox));
    return true;
}

static bool input_source(struct call *call, struct sandbox_record *wanted)
{
    wanted->has_source = input_text(call, "from") != NULL;
    if (wanted->has_source && role_of(call) != ROLE_ADMIN)
        return CALL_FAIL(call, 403,
                         "--from shuts every other sandbox out of its range, so it needs an admin's token");
    if (wanted->has_source && !cidr_parse(input_bytes(call, "from"), &wanted->source))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID,
                           "--from takes an address, or a range such as 10.0.4.0/24");
    if (wanted->has_source && !input_text(call, "ttl"))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "--from needs --ttl, since addresses get reused");
    return true;
}

static bool input_ceiling(struct call *call, enum effect *ceiling)
{
    return !input_text(call, "ceiling") || effect_parse(input_bytes(call, "ceiling"), ceiling) ||
           CHANGE_FAIL(&call->change, CHANGE_INVALID, "--ceiling takes " EFFECT_WORDS);
}

bool input_values(struct call *call, struct slice *values)
{
    const json_t *assignments = json_object_get(call->input, "set");
    for (size_t i = 0; i < json_array_size(assignments); i++) {
        if (!values_add(&call->values, slice_of_json(json_array_get(assignments, i)), &call->change.error)) {
            call->change.result = CHANGE_INVALID;
            return false;
        }
    }
    *values = buffer_slice(&call->values);
    return true;
}

static void warn_of_no_owner(struct call *call, const struct profile *profile)
{
    for (size_t i = 0; i < profile->credentials.count; i++) {
        if (profile->credentials.items[i]->is_per_owner)
            error_format(&call->change.warning,
                         "'%s' has a key for each owner, and this sandbox has no --owner",
                         profile->credentials.items[i]->name);
    }
}

bool input_sandbox(struct call *call, struct sandbox_record *wanted, const struct profile **profile)
{
    struct change *change = &call->change;
    if (!input_name(call, "name", NULL, wanted->name) ||
        !input_name(call, "profile", "default", wanted->profile) || !input_owner(call, wanted->owner) ||
        !input_values(call, &wanted->values) || !input_duration(call, "ttl", &wanted->ttl) ||
        !input_ceiling(call, &wanted->ceiling) || !input_source(call, wanted) ||
        !input_budgets(call, &wanted->budgets) || !require_policy(call))
        return false;
    if (!scope_shape_sandbox(call, wanted) || !require_unbarred(call->control, change, wanted->owner))
        return false;
    if (!policy_require_profile(call->state->policy, wanted->profile, profile, &change->error))
        change->result = CHANGE_NOT_FOUND;
    else if (!profile_check_values(*profile, wanted->values, &change->error))
        change->result = CHANGE_INVALID;
    else if (!wanted->owner[0])
        warn_of_no_owner(call, *profile);
    return change->result == CHANGE_DONE && check_new_budgets(call, *profile, &wanted->budgets);
}

bool handle_sandbox_create(struct call *call)
{
    struct sandbox_record wanted = { .ttl = DEFAULT_TTL };
    struct whereabouts where;
    const struct profile *profile;
    if (!input_sandbox(call, &wanted, &profile) || !input_whereabouts(call, &where) ||
        !change_sandbox_create(call->control, &call->change, &wanted))
        return false;
    const struct sandbox *sandbox = state_sandbox(call->state, wanted.name);
    output_environment(call, sandbox, &where);
    return output_sandbox(call, sandbox);
}

bool handle_sandbox_env(struct call *call)
{
    struct sandbox *sandbox;
    struct whereabouts where;
    if (!require_sandbox(call, call->name, &sandbox) || !require_policy(call) ||
        !scope_check_use(call, sandbox) || !input_whereabouts(call, &where))
        return false;
    if (!sandbox_is_live(sandbox, call->now))
        return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "sandbox '%s' is %s; create a new one", call->name,
                           sandbox_state_name(call->state, sandbox, call->now));
    output_environment(call, sandbox, &where);
    return output_sandbox(call, sandbox);
}

bool handle_sandbox_renew(struct call *call)
{
    struct sandbox *sandbox;
    millis ttl = 0;
    return input_duration(call, "ttl", &ttl) &&
           (ttl > 0 || CHANGE_FAIL(&call->change, CHANGE_INVALID, "renew needs --ttl")) &&
           require_sandbox(call, call->name, &sandbox) && scope_check_use(call, sandbox) &&
           scope_check_ttl(call, ttl) && change_sandbox_renew(call->control, &call->change, sandbox, ttl) &&
           output_sandbox(call, sandbox);
}

bool handle_sandbox_revoke(struct call *call)
{
    struct sandbox *sandbox;
    char credential[NAME_SIZE];
    bool ok = require_sandbox(call, call->name, &sandbox) &&
              (input_text(call, "credential")
                   ? input_name(call, "credential", NULL, credential) &&
                         change_sandbox_withdraw(call->control, &call->change, sandbox, credential)
                   : change_sandbox_revoke(call->control, &call->change, sandbox));
    output_streams_cut(call);
    return ok && output_sandbox(call, sandbox);
}

/* A name that has been used again is listed once, as its newest sandbox. */
bool handle_sandbox_list(struct call *call)
{
    json_t *sandboxes = json_array();
    control_refresh_usage(call->control, TOPIC_SANDBOX);
    LIST_EACH(link, &call->state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (state_sandbox(call->state, sandbox->record.name) == sandbox && scope_has_sandbox(call, sandbox))
            json_array_append_new(sandboxes, view_sandbox(call, sandbox));
    }
    output(call, "sandboxes", sandboxes);
    return true;
}
