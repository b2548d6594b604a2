#include "keygate/control/grants.h"

#include "control/commit.h"
#include "control/fleet/follow.h"
#include "control/revocations.h"

#include "keygate/os/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct spending {
    struct control_task control_task;
    struct grant *grant;
};

struct grant *grant_named(const struct state *state, const char *name)
{
    uint64_t id;
    if (!slice_to_number(slice_of(name), INT64_MAX, &id))
        return NULL;
    LIST_EACH(each, &state->sandboxes) {
        LIST_EACH(link, &CONTAINER_OF(each, struct sandbox, link)->grants) {
            if (CONTAINER_OF(link, struct grant, link)->id == id)
                return CONTAINER_OF(link, struct grant, link);
        }
    }
    return NULL;
}

static struct refusal spend(struct control *control, struct grant *grant)
{
    struct error error;
    if (!grant_is_live(grant, clock_wall()))
        return REFUSE(USES_EXHAUSTED, "its grant has run out");
    store_begin(control->store);
    store_update_grant(control->store, grant, grant->uses_left - 1);
    if (!control_commit(control, &error))
        return REFUSE(STORE_UNAVAILABLE, "its use of a grant could not be stored");
    grant->uses_left--;
    return NO_REFUSAL;
}

static void run_spending(struct control *control, struct control_task *control_task)
{
    struct grant *grant = CONTAINER_OF(control_task, struct spending, control_task)->grant;
    control_task_finish(control_task,
                        control_task->state == CONTROL_TASK_OPEN ? spend(control, grant) : NO_REFUSAL);
}

struct control_task *control_task_to_spend(struct sandbox *sandbox, const struct grant *grant)
{
    struct spending *spending = control_task_new(sizeof *spending, run_spending, sandbox);
    if (!spending)
        return NULL;
    spending->grant = (struct grant *)grant; /* it is the control thread's to change */
    return &spending->control_task;
}

static struct grant *copy_of(const struct grant *grant)
{
    struct grant *copy = malloc(sizeof *copy);
    return copy ? memcpy(copy, grant, sizeof *copy) : NULL;
}

static bool follow_grant(void *context, const struct grant *stored)
{
    struct follower *follower = context;
    struct sandbox *sandbox = state_sandbox_by_id(&follower->control->state, stored->sandbox_id);
    for (struct link *link = sandbox ? sandbox->grants.first : NULL; link; link = link->next) {
        struct grant *known = CONTAINER_OF(link, struct grant, link);
        if (known->id != stored->id)
            continue;
        known->uses_left = stored->uses_left;
        if (stored->is_revoked && !known->is_revoked) {
            follower_hold(follower);
            known->is_revoked = true;
        }
        return true;
    }
    if (!sandbox || !grant_is_live(stored, clock_wall()))
        return true;
    struct grant *grant = copy_of(stored);
    follower_hold(follower);
    if (grant)
        list_append(&sandbox->grants, &grant->link);
    return grant != NULL;
}

bool follow_grants(struct follower *follower, struct error *error)
{
    return store_each_grant(follower->control->store, follower->note->sandbox_id, follow_grant, follower,
                            error);
}

static struct admin_action admin_action_for(const char *action, const struct sandbox *sandbox,
                                            const struct grant *grant, char id[NAME_SIZE])
{
    snprintf(id, NAME_SIZE, "%" PRIu64, grant->id);
    return (struct admin_action){ .action = action,
                                  .target = id,
                                  .sandbox = sandbox->record.name,
                                  .rule = strchr(grant->scope.text, ' ') ? NULL : grant->scope.text };
}

struct grant *change_grant_create(struct control *control, struct change *change, struct sandbox *sandbox,
                                  const struct grant *wanted)
{
    struct grant *grant = copy_of(wanted);
    if (!grant) {
        (void)CHANGE_FAIL(change, CHANGE_FAILED, "out of memory");
        return NULL;
    }
    char id[NAME_SIZE];
    grant->sandbox_id = sandbox->record.id;
    grant->created = clock_wall();
    snprintf(grant->granted_by, sizeof grant->granted_by, "%s", change->actor);
    store_begin(control->store);
    store_add_grant(control->store, grant);
    if (!commit_permission(control, change, admin_action_for("grant.create", sandbox, grant, id))) {
        free(grant);
        return NULL;
    }
    workers_suspend(control->workers);
    list_append(&sandbox->grants, &grant->link);
    workers_resume(control->workers);
    return grant;
}

bool change_grant_revoke(struct control *control, struct change *change, struct sandbox *sandbox,
                         struct grant *grant)
{
    char id[NAME_SIZE];
    workers_suspend(control->workers);
    grant->is_revoked = true;
    change->streams_cut = workers_resume(control->workers);
    store_begin(control->store);
    store_update_grant(control->store, grant, grant->uses_left);
    bool ok = commit_restriction(control, change, admin_action_for("grant.revoke", sandbox, grant, id));
    revocations_add_grant(control, sandbox, grant);
    revocations_save(control, change, ok);
    return ok;
}
