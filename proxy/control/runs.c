/*
 * The sandboxes of `keygate run`. One works only while it has a tally, which is never stored: so however its
 * command and the server end, it is dead until a `run` vouches for it again.
 */
#include "commit.h"

#include "keygate/control/captures.h"
#include "keygate/control/standing.h"
#include "keygate/os/clock.h"

static bool attend(struct control *control, struct change *change, struct sandbox *sandbox,
                   struct slice background)
{
    if (sandbox->record.is_remote)
        return true; /* a node attends to it when its first connection comes */
    struct tally *tally = tally_new(background);
    workers_suspend(control->workers);
    sandbox->tally = tally;
    workers_resume(control->workers);
    if (tally)
        sandbox_hold(sandbox); /* for the run's channel, until change_run_end() */
    return tally || CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
}

static bool restart(struct control *control, struct change *change, struct sandbox *sandbox,
                    struct sandbox_record *record)
{
    store_begin(control->store);
    store_restart_sandbox(control->store, record);
    if (!commit_permission(control, change,
                           (struct admin_action){
                               .action = "sandbox.start", .target = record->name, .owner = record->owner }))
        return false;
    state_set_unstored(&control->state, sandbox, false);
    workers_suspend(control->workers);
    sandbox_adopt(sandbox, record);
    sandbox_set_lease(sandbox, record->lease_until);
    state_note_serial(&control->state, sandbox);
    workers_resume(control->workers);
    return true;
}

/* A period's count goes on into the next run, so a raise of it does too, unless the run names its own. */
static struct budgets budgets_for_next_run(const struct sandbox_record *last,
                                           const struct sandbox_record *wanted)
{
    struct budgets budgets = wanted->budgets;
    for (size_t i = 0; i < last->budgets.count && strcmp(last->profile, wanted->profile) == 0; i++) {
        const struct budget *old = &last->budgets.items[i];
        if (old->is_raised && old->period != FOR_LIFE && !budgets_find(&budgets, old) &&
            budgets.count < BUDGETS_MAX)
            budgets.items[budgets.count++] = *old;
    }
    return budgets;
}

bool change_run_begin(struct control *control, struct change *change, const struct sandbox_record *wanted,
                      struct run_facts facts)
{
    struct sandbox *known = state_sandbox(&control->state, wanted->name);
    millis now = clock_wall();
    /* A remote run's name is its laptop's own, which runs one at a time. So the last one has died. */
    bool replaces = known && known->record.is_remote && wanted->is_remote;
    if (known && !replaces && ((known->tally && !known->record.is_remote) || sandbox_is_live(known, now)))
        return CHANGE_FAIL(change, CHANGE_REFUSED, "sandbox '%s' is %s; choose another --name", wanted->name,
                           known->record.is_run ? "running already"
                                                : "in use, and was made by `sandbox create`");
    if (!known || !known->record.is_run || known->record.revoked || sandbox_runs_elsewhere(known, now) ||
        known->record.is_remote != wanted->is_remote)
        return create_sandbox(control, change, wanted, facts.has_history) &&
               attend(control, change, state_sandbox(&control->state, wanted->name), facts.background);

    if (strcmp(known->record.owner, wanted->owner) != 0)
        return CHANGE_FAIL(change, CHANGE_REFUSED, "sandbox '%s' has another owner; choose another --name",
                           wanted->name);
    captures_end(control, known); /* of a run that ended while no server ran */
    struct sandbox_record record = known->record;
    memcpy(record.profile, wanted->profile, NAME_SIZE);
    record.ceiling = wanted->ceiling;
    record.values = wanted->values;
    record.budgets = budgets_for_next_run(&known->record, wanted);
    record.is_elsewhere = false;
    record.lease_until = wanted->lease_until;
    record.ttl = wanted->ttl;
    record.expires = now + wanted->ttl;
    return restart(control, change, known, &record) && attend(control, change, known, facts.background);
}

/* While no server ran, another run may have taken the name and given the sandbox more rights. */
bool change_run_rejoin(struct control *control, struct change *change, struct sandbox *sandbox,
                       const struct sandbox_record *as_begun, struct slice background)
{
    const struct sandbox_record *record = &sandbox->record;
    return record->id == as_begun->id && record->is_run && !record->is_remote && !record->is_elsewhere &&
                   !sandbox->tally && record->ceiling == as_begun->ceiling &&
                   slice_equal(record->values, as_begun->values) &&
                   strcmp(record->profile, as_begun->profile) == 0 &&
                   budgets_are_as_asked(&record->budgets, &as_begun->budgets)
               ? attend(control, change, sandbox, background)
               : CHANGE_FAIL(change, CHANGE_REFUSED, "another sandbox has taken the name '%s'", record->name);
}

bool change_run_admit(struct control *control, struct change *change, struct sandbox *sandbox, int listener,
                      const struct run_ports *ports)
{
    workers_suspend(control->workers);
    sandbox->tally->ports = *ports;
    workers_remove_listeners(control->workers, sandbox);
    bool ok = workers_add_listener(control->workers, listener, sandbox);
    if (control->state.is_retired) /* its run is about to join the newer process */
        workers_remove_listeners(control->workers, sandbox);
    workers_resume(control->workers);
    return ok || CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
}

struct tally *change_run_end(struct control *control, struct change *change, struct sandbox *sandbox)
{
    struct tally *tally = sandbox->tally;
    millis now = clock_wall();
    workers_suspend(control->workers);
    workers_remove_listeners(control->workers, sandbox);
    sandbox->tally = NULL;
    workers_resume(control->workers);
    if (control->state.is_retired) { /* the run goes on, or has been ended, in a newer process */
        sandbox_release(sandbox);
        return tally;
    }
    fleet_lock(control);
    struct sandbox_record record = sandbox->record;
    record.expires = record.expires < now ? record.expires : now;
    IGNORE_RESULT(commit_sandbox(control, change, sandbox, &record, "sandbox.end", true));
    captures_end(control, sandbox);
    fleet_unlock(control);
    sandbox_release(sandbox);
    return tally;
}
