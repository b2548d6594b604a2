/* Swapping in a new policy. */
#include "commit.h"

#include "keygate/control/authority.h"
#include "keygate/control/issuers.h"
#include "keygate/control/notify.h"
#include "keygate/control/standing.h"
#include "keygate/net/parent.h"
#include "keygate/os/clock.h"
#include "keygate/policy/variables.h"

static bool same_endpoints(struct endpoints a, struct endpoints b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++) {
        if (!endpoint_equal(&a.items[i], &b.items[i]))
            return false;
    }
    return a.count == b.count;
}

static bool can_read_sources(const struct control *control, const struct policy *policy)
{
    for (size_t i = 0; i < policy->credentials.count; i++) {
        if (!fetcher_can_read(control, &policy->credentials.items[i]->sourcing))
            return false;
    }
    return true;
}

static void warn_of_fixed_settings(const struct control *control, struct change *change,
                                   const struct policy *policy)
{
    struct file_path log_path = control_log_path(&control->home, policy, &control->log_path);
    const char *changed =
        !same_endpoints(policy->settings.listen, control->started_with.listen) ? "listen"
        : policy->settings.workers != control->started_with.workers            ? "workers"
        : strcmp(log_path.text, control->log_path.text) != 0                   ? "audit"
        : !slice_equal(slice_of(policy->settings.store.url), slice_of(control->started_with.store.url))
            ? "store"
        : policy->settings.store.lease != control->started_with.store.lease && control->fleet.is_shared
            ? "lease"
        : policy->settings.is_confined != control->started_with.is_confined ? "confine"
                                                                            : NULL;
    if (changed)
        error_format(
            &change->warning,
            "'%s' has changed; listen, workers, audit, store, lease and confine need a restart, and the "
            "rest is in force",
            changed);
    else if (!can_read_sources(control, policy))
        error_format(&change->warning, COMMAND_NEEDS_RESTART "; the rest is in force");
}

/* A policy, and what was loaded from the files that it names. */
struct loaded {
    struct policy *policy;
    struct tls *tls;
    struct secret *parent_login;
    struct geo *geo;
};

/* On success, `loaded` holds what was in force before. */
static bool swap_in(struct control *control, struct change *change, struct loaded *loaded)
{
    const struct settings *settings = &loaded->policy->settings;
    loaded->tls = tls_new(settings, &control->home, &change->error);
    if (!loaded->tls || !parent_load_login(&settings->parent, &loaded->parent_login, &change->error) ||
        !geo_open(loaded->policy, &loaded->geo, &change->error) ||
        !notify_check(&control->home, &settings->notify, &change->error))
        return CHANGE_FAIL(change, CHANGE_INVALID, "%s; the old policy stays in force", change->error.text);
    /* The policy is not in the store, so a reload needs only the log. */
    bool logged = log_admin_action(
        control, change->actor,
        (struct admin_action){ .action = "policy.reload", .target = control->home.policy.text }, false,
        &change->error);
    if (!logged || !authority_publish(&control->home, settings, loaded->tls->ca, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; the old policy stays in force", change->error.text);

    struct state *state = &control->state;
    struct loaded old = { state->policy, state->tls, state->parent_login, state->geo };
    warn_of_fixed_settings(control, change, loaded->policy);
    audit_let_group_read(control->audit, settings->audit_group_read);
    workers_suspend(control->workers);
    state_set_policy(state, loaded->policy);
    state->tls = loaded->tls;
    state->parent_login = loaded->parent_login;
    state->geo = loaded->geo;
    state->policy_era++;
    fetchers_follow_policy(control);
    change->streams_cut = workers_resume(control->workers);
    fetchers_advance(control);
    issuers_follow_policy(control);
    control->fleet.next_renewal = 0; /* renewing now tells the other nodes of the new policy */
    *loaded = old;
    return true;
}

static bool is_filled(const struct policy *policy, const struct sandbox *sandbox, struct error *error)
{
    const struct profile *profile = policy_profile(policy, sandbox->record.profile);
    return !profile || profile_is_filled(profile, sandbox->record.values, error);
}

static bool strands_none(const struct state *state, const struct policy *policy, struct change *change)
{
    millis now = clock_wall();
    LIST_EACH(link, &state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
        struct error lack;
        if (sandbox_is_live(sandbox, now) && is_filled(state->policy, sandbox, &lack) &&
            !is_filled(policy, sandbox, &lack))
            return CHANGE_FAIL(
                change, CHANGE_REFUSED,
                "every request of sandbox '%s' would be denied, since %s. {NAME} is a variable, and * "
                "matches any part of a path. The old policy stays; to go on, use `keygate reload --force`",
                sandbox->record.name, lack.text);
    }
    return true;
}

bool change_reload(struct control *control, struct change *change, struct policy_reading *reading,
                   bool is_forced)
{
    diagnostics_free(&control->diagnostics);
    if (!reading)
        return CHANGE_FAIL(change, CHANGE_FAILED, "out of memory; the old policy stays in force");
    control->diagnostics = reading->diagnostics;
    reading->diagnostics = (struct diagnostics){ 0 };
    if (!reading->policy)
        return CHANGE_FAIL(change, CHANGE_INVALID, "the policy is invalid; the old one stays in force");
    struct loaded loaded = { .policy = reading->policy };
    bool ok = (is_forced || strands_none(&control->state, loaded.policy, change)) &&
              swap_in(control, change, &loaded);
    reading->policy = loaded.policy;
    geo_close(loaded.geo);
    tls_free(loaded.tls);
    secret_free(loaded.parent_login);
    return ok;
}
