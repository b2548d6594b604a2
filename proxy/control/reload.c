/* Swapping in a new policy. */
#include "commit.h"

static bool same_endpoints(struct endpoints a, struct endpoints b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++) {
        if (!endpoint_equal(&a.items[i], &b.items[i]))
            return false;
    }
    return a.count == b.count;
}

static void warn_of_fixed_settings(const struct control *control, struct change *change,
                                   const struct policy *policy)
{
    struct file_path log_path = control_log_path(&control->home, policy, &control->log_path);
    const char *changed = !same_endpoints(policy->settings.listen, control->started_with.listen) ? "listen"
                          : policy->settings.workers != control->started_with.workers            ? "workers"
                          : strcmp(log_path.text, control->log_path.text) != 0                   ? "audit"
                                                                                                 : NULL;
    if (changed)
        error_format(&change->warning,
                     "'%s' has changed; listen, workers and audit need a restart, and the rest is "
                     "in force",
                     changed);
}

static bool swap_in(struct control *control, struct change *change, struct policy **policy, struct tls **tls)
{
    *tls = tls_new(&(*policy)->settings, &control->home, &change->error);
    if (!*tls)
        return CHANGE_FAIL(change, CHANGE_INVALID, "%s; the old policy stays in force", change->error.text);
    /* The policy is not in the store, so a reload needs only the log. */
    bool logged =
        log_deed(control, change->actor, (struct deed){ "policy.reload", control->home.policy.text, NULL },
                 false, &change->error);
    if (!logged || !ca_publish((*tls)->ca, home_file(&control->home, HOME_PUBLIC).text, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; the old policy stays in force", change->error.text);

    struct state *state = &control->state;
    struct policy *old_policy = state->policy;
    struct tls *old_tls = state->tls;
    warn_of_fixed_settings(control, change, *policy);
    crew_hold(control->crew);
    state->policy = *policy;
    state->tls = *tls;
    state->policy_era++;
    change->streams_cut = crew_release(control->crew);
    *policy = old_policy;
    *tls = old_tls;
    return true;
}

bool change_reload(struct control *control, struct change *change)
{
    diagnostics_free(&control->diagnostics);
    struct policy *policy = policy_load(control->home.policy.text, &control->diagnostics);
    if (!policy)
        return CHANGE_FAIL(change, CHANGE_INVALID, "the policy is invalid%s",
                           control->crew ? "; the old one stays in force" : "");
    struct tls *tls = NULL;
    bool ok = !control->crew || swap_in(control, change, &policy, &tls);
    policy_free(policy);
    tls_free(tls);
    return ok;
}
