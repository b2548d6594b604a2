/*
 * What `keygate run --server` asks. Beginning and renewing need the user's token. The rest need only the
 * run's login, so that a run whose user has been shut out can still hear of that, and end.
 */
#include "handlers.h"

#include "keygate/base/encoding.h"
#include "keygate/control/inbox.h"
#include "keygate/control/remote_runs.h"

#include <openssl/rand.h>

static bool require_run(struct call *call, struct sandbox **sandbox)
{
    *sandbox = standing_identify_run(call->state, input_bytes(call, "login"));
    if (*sandbox)
        return true;
    if (!state_has_lease(call->state))
        return CALL_FAIL(call, 503, "this node has lost touch with the store; try another");
    return CALL_FAIL(call, 410, "no run has this login; another may have taken its sandbox's name");
}

/* When the newest request that waits for a person was made, or 0. */
static millis newest_waiting(const struct sandbox *sandbox)
{
    const struct link *last = sandbox->inbox.items.last;
    return last ? CONTAINER_OF(last, struct item, sandbox_link)->record.created : 0;
}

static void output_status(struct call *call, const struct sandbox *sandbox)
{
    struct buffer roots = { 0 };
    struct error ignored; /* the run keeps the CA that it has, or cannot start */
    if (file_read(home_file(&call->control->home, HOME_PUBLIC "/" PUBLIC_CA).text, &roots, &ignored))
        output(call, "ca", view_text(buffer_slice(&roots)));
    buffer_free(&roots);
    output(call, "state", json_string(sandbox_state_name(call->state, sandbox, call->now)));
    output(call, "newest_waiting", json_integer(newest_waiting(sandbox)));
    output(call, "lease_ms", json_integer(call->state->policy->settings.run_lease));
}

/* By its form, such a name is known as one to forget. So it gets no owner, and no caller may choose it. */
static bool make_name_up(struct call *call, char name[NAME_SIZE])
{
    char chance[MADE_UP_DIGITS / 2], made[NAME_SIZE] = MADE_UP_PREFIX;
    do {
        if (RAND_bytes((unsigned char *)chance, sizeof chance) != 1)
            return CHANGE_FAIL(&call->change, CHANGE_FAILED, "there is no randomness");
        hex_encode((struct slice){ chance, sizeof chance }, made + strlen(MADE_UP_PREFIX));
    } while (state_sandbox(call->state, made));
    memcpy(name, made, NAME_SIZE);
    return true;
}

static bool has_local_settings(const struct profile *profile)
{
    return profile->readable.count + profile->writable.count + profile->forward.count +
               profile->publish.count + profile->folders.count >
           0;
}

bool handle_remote_run_begin(struct call *call)
{
    struct sandbox_record wanted = { .ttl = RUN_TTL, .is_run = true, .is_remote = true };
    struct whereabouts where;
    const struct profile *profile;
    if (!call->requester->is_remote)
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "this call is taken only on the admin port");
    if (!input_sandbox(call, &wanted, &profile) || !input_whereabouts(call, &where))
        return false;
    if (name_is_made_up(input_bytes(call, "name")) && !make_name_up(call, wanted.name))
        return false;
    wanted.lease_until = call->now + call->state->policy->settings.run_lease;
    if (!change_run_begin(call->control, &call->change, &wanted,
                          (struct run_facts){ .has_history = flag_at(call->input, "has_history") }))
        return false;
    const struct sandbox *sandbox = state_sandbox(call->state, wanted.name);
    where.needs_no_login = true;
    output_run(call, sandbox, profile, &where);
    output_status(call, sandbox);
    output(call, "has_local_settings", json_boolean(has_local_settings(profile)));
    output(call, "login", json_string(sandbox_run_login(sandbox).text));
    return true;
}

static bool check_user(struct call *call, const struct sandbox *sandbox)
{
    if (!scope_has_sandbox(call, sandbox))
        return CALL_FAIL(call, 403, "this run is another owner's");
    return scope_check_use(call, sandbox);
}

/* No node waits for another to confirm it: a laptop that meets one which lacks it tries again. */
bool handle_remote_run_renew(struct call *call)
{
    struct sandbox *sandbox;
    fleet_lock(call->control);
    bool ok = require_policy(call) && require_run(call, &sandbox) && check_user(call, sandbox) &&
              remote_run_renew(call->control, &call->change, sandbox);
    fleet_unlock(call->control);
    if (ok)
        output_status(call, sandbox);
    return ok;
}

/* A sandbox that is revoked, paused or expired gets its connection, on which its agent can read why. */
bool handle_link_connect(struct call *call)
{
    struct sandbox *sandbox;
    if (!call->requester->is_remote)
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "this call is taken only on the admin port");
    if (call->state->draining || !state_has_lease(call->state))
        return CALL_FAIL(call, 503, "this node is stopping, or has lost touch with the store; try another");
    if (!require_run(call, &sandbox))
        return false;
    if (sandbox->lease_until == 0)
        return CALL_FAIL(call, 410, "this run has ended");
    if (sandbox_awaits_renewal(sandbox, call->now))
        return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "this run's lease has run out");
    if (!remote_run_attend(call->control, &call->change, sandbox, input_bytes(call, "background")))
        return false;
    output(call, "tally", json_string(sandbox->tally->id));
    output(call, "serial", json_integer((json_int_t)sandbox->tally->serial));
    call->joined = sandbox;
    return true;
}

bool handle_link_status(struct call *call)
{
    struct sandbox *sandbox;
    if (!require_policy(call) || !require_run(call, &sandbox))
        return false;
    output_status(call, sandbox);
    return true;
}

static bool end_run(struct call *call, struct sandbox *sandbox)
{
    if (sandbox->lease_until == 0)
        return true;
    IGNORE_RESULT(output_budgets(call, sandbox, &call->change.warning)); /* the run must end */
    call->change.actor = "run";
    fleet_lock(call->control);
    bool ok = require_run(call, &sandbox) && remote_run_end(call->control, &call->change, sandbox);
    fleet_unlock(call->control);
    return ok;
}

/* A run repeats it until it has met each node that served it. */
bool handle_link_end(struct call *call)
{
    struct sandbox *sandbox;
    if (!require_policy(call) || !require_run(call, &sandbox) || !end_run(call, sandbox))
        return false;
    struct tally *tally = remote_run_take_tally(call->control, sandbox);
    if (tally && tally->serial == sandbox_record_serial(&sandbox->record)) {
        output(call, "tally", json_string(tally->id));
        output_tally(call, tally);
    }
    tally_free(tally);
    return true;
}
