/* status, reload, pause and resume */
#include "handlers.h"

#include "keygate/control/inbox.h"
#include "keygate/control/issuers.h"

#include <unistd.h>

#define EXPIRES_SOON (7 * DAY)

static void output_secret_summary(struct call *call)
{
    json_t *expiring = json_array(), *failing = json_array();
    json_int_t usable = 0;
    LIST_EACH(link, &call->state->secrets) {
        const struct stored_secret *secret = CONTAINER_OF(link, struct stored_secret, link);
        const struct secret_record *record = &secret->record;
        if (secret_is_revoked(secret) || secret_is_missing(secret) ||
            !scope_has_secrets_of(call, record->owner))
            continue;
        millis expires = secret_expiry(secret, call->now);
        usable += expires > call->now;
        if (fetcher_problem(&secret->fetcher))
            json_array_append_new(failing, json_pack("{ss so so}", "name", record->name, "owner",
                                                     view_owner(record->owner), "problem",
                                                     view_text(slice_of(fetcher_problem(&secret->fetcher)))));
        if (expires - call->now < EXPIRES_SOON)
            json_array_append_new(expiring,
                                  json_pack("{ss so so}", "name", record->name, "owner",
                                            view_owner(record->owner), "expires", view_time(expires)));
    }
    output(call, "secrets", json_integer(usable));
    output(call, "expiring", expiring);
    output(call, "failing", failing);
}

static void output_pauses(struct call *call)
{
    json_t *credentials = json_array();
    LIST_EACH(link, &call->state->paused) {
        const char *name = CONTAINER_OF(link, struct named_link, link)->name;
        if (strcmp(name, PAUSE_ALL) != 0)
            json_array_append_new(credentials, json_string(name));
    }
    output(call, "paused", json_boolean(named_link_find(&call->state->paused, PAUSE_ALL)));
    output(call, "paused_credentials", credentials);
}

static void output_counts(struct call *call)
{
    json_int_t live = 0, waiting = 0;
    LIST_EACH(link, &call->state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        if (scope_has_sandbox(call, sandbox)) {
            live += sandbox_is_live(sandbox, call->now);
            waiting += (json_int_t)sandbox->inbox.items.count;
        }
    }
    output(call, "sandboxes", json_integer(live));
    output(call, "waiting", json_integer(waiting));
}

static json_t *view_warnings(struct call *call)
{
    if (role_of(call) == ROLE_DEVELOPER)
        return json_array();
    json_t *warnings = disk_view_warnings(call->control, role_of(call) == ROLE_ADMIN);
    expiries_view_warnings(call->control, warnings);
    issuers_view_warnings(call->control, warnings);
    return warnings;
}

bool handle_status(struct call *call)
{
    struct control *control = call->control;
    struct census census = workers_census(control->workers);
    json_t *listen = json_array();
    for (size_t i = 0; i < call->state->listeners.count; i++)
        json_array_append_new(listen, json_string(endpoint_format(&call->state->listeners.items[i]).text));
    if (control->workers)
        control_tick(control);
    else
        inbox_sweep(control);
    disk_check(control);

    output(call, "running", json_boolean(control->workers));
    output(call, "pid", control->workers ? json_integer(getpid()) : json_null());
    output(call, "started", view_time(control->started));
    output(call, "listen", listen);
    output(call, "console",
           call->state->console.port ? json_string(console_url(call->state).text) : json_null());
    output(call, "workers", json_integer((json_int_t)workers_count(control->workers)));
    output(call, "connections", json_integer((json_int_t)census.connections));
    output(call, "streams", json_integer((json_int_t)census.streams));
    output(call, "home", view_text(slice_of(control->home.folder.text)));
    output(call, "policy", view_text(slice_of(control->home.policy.text)));
    output(call, "policy_valid", json_boolean(call->state->policy));
    output(call, "policy_edited", json_boolean(control->workers && policy_is_edited(call->state->policy)));
    output(call, "audit", view_text(slice_of(control->log_path.text)));
    output(call, "audit_failing", json_boolean(control->log_is_down));
    output(call, "warnings", view_warnings(call));
    output(call, "clock_jump_ms", json_integer(control->timekeeping.last_jump));
    output(call, "role", json_string(role_names[role_of(call)]));
    output(call, "store", json_string(control->fleet.is_shared ? "postgresql" : "sqlite"));
    output(call, "has_lease", json_boolean(state_has_lease(call->state)));
    output(call, "next_ca", view_time(control->authorities.next_at));
    output(call, "old_processes", overlap_view());
    fleet_view(control, call->output);
    output_counts(call);
    output_secret_summary(call);
    output_pauses(call);
    return true;
}

bool handle_reload(struct call *call)
{
    /* With no server, opening the state has just read the policy. */
    bool ok = call->control->workers ? change_reload(call->control, &call->change, call->requester->reading,
                                                     flag_at(call->input, "force"))
                                     : require_policy(call);
    if (ok && call->requester->web)
        web_refresh(call->requester->web, &call->change.warning);
    if (ok)
        overlap_announce_reload(call->control);
    view_diagnostics(&call->control->diagnostics, call->output);
    output(call, "running", json_boolean(call->control->workers));
    output_streams_cut(call);
    return ok;
}

static void warn_of_developer(struct call *call, const char *owner)
{
    if (owner[0] && !call->change.warning.text[0] && owner_may_have_logins(call, owner))
        error_format(
            &call->change.warning,
            "a developer can make another sandbox; to stop its owner, run `keygate revoke --owner %s --bar`",
            owner);
}

static bool set_paused(struct call *call, bool paused)
{
    const char *name = input_text(call, "sandbox"), *credential = input_text(call, "credential");
    bool all = json_is_true(json_object_get(call->input, "all"));
    if ((name != NULL) + (credential != NULL) + all != 1)
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "name one target: a sandbox, a credential, or all");

    struct sandbox *sandbox = NULL;
    bool ok = name ? require_sandbox(call, name, &sandbox) &&
                         change_sandbox_pause(call->control, &call->change, sandbox, paused)
              : all ? change_credential_pause(call->control, &call->change, PAUSE_ALL, paused)
                    : input_name(call, "credential", NULL, call->name) &&
                          change_credential_pause(call->control, &call->change, call->name, paused);
    output(call, "paused", json_boolean(paused));
    output_streams_cut(call);
    if (ok && !paused && !all && named_link_find(&call->state->paused, PAUSE_ALL))
        error_format(&call->change.warning,
                     "all traffic is still paused; lift that with `keygate resume --all`");
    if (ok && paused && name)
        warn_of_developer(call, sandbox->record.owner);
    return ok;
}

bool handle_pause(struct call *call)
{
    return set_paused(call, true);
}

bool handle_resume(struct call *call)
{
    return set_paused(call, false);
}
