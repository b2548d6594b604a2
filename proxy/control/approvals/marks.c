#include "keygate/control/marks.h"

#include "control/fleet/follow.h"

#include <stdio.h>
#include <stdlib.h>

struct marking {
    struct control_task control_task;
    unsigned marks;
};

const struct mark *sandbox_mark(const struct sandbox *sandbox, unsigned exposure)
{
    return sandbox->marks.in_force & exposure ? sandbox->marks.causes[exposure == EXPOSES_UNTRUSTED] : NULL;
}

bool marks_note_posted(struct sandbox_marks *marks, unsigned exposures)
{
    return exposures & ~atomic_fetch_or(&marks->posted, exposures);
}

void marks_free(struct sandbox_marks *marks)
{
    for (size_t i = 0; i < MARKS; i++)
        free(marks->causes[i]);
}

/* Workers may be reading, so the cause is set before the mark is. */
static bool add_mark(struct sandbox *sandbox, const struct mark *mark)
{
    if (sandbox->marks.in_force & mark->exposure)
        return true;
    struct mark *kept = malloc(sizeof *kept);
    if (!kept)
        return false;
    *kept = *mark;
    sandbox->marks.causes[mark->exposure == EXPOSES_UNTRUSTED] = kept;
    sandbox->marks.in_force |= mark->exposure;
    return true;
}

static bool put_in_force(struct control *control, struct marking *marking)
{
    struct sandbox *sandbox = marking->control_task.sandbox;
    const struct profile *profile = policy_profile(control->state.policy, sandbox->record.profile);
    struct mark mark = { .id = marking->control_task.id, .time = clock_wall() };
    snprintf(mark.request, sizeof mark.request, "%s", buffer_string(&marking->control_task.text));
    bool ok = true, is_new = marking->marks & ~sandbox->marks.in_force;
    for (mark.exposure = EXPOSES_PRIVATE; mark.exposure <= EXPOSES_UNTRUSTED; mark.exposure <<= 1)
        ok &= !(marking->marks & mark.exposure) || add_mark(sandbox, &mark);
    if (is_new && profile && profile->trifecta != DECISION_ALLOW) {
        workers_suspend(control->workers);
        workers_resume(control->workers);
    }
    return ok;
}

static bool store_marks(struct control *control, struct sandbox *sandbox)
{
    struct error error;
    if (sandbox->marks.saved == sandbox->marks.in_force)
        return true;
    store_begin(control->store);
    for (size_t i = 0; i < MARKS; i++) {
        if (sandbox->marks.causes[i])
            store_put_mark(control->store, sandbox->record.id, sandbox->marks.causes[i]);
    }
    if (!control_commit(control, &error))
        return false;
    sandbox->marks.saved = sandbox->marks.in_force;
    return true;
}

bool marks_inherit(struct store *store, struct sandbox *heir, const struct sandbox *earlier)
{
    for (unsigned exposure = EXPOSES_PRIVATE; exposure <= EXPOSES_UNTRUSTED; exposure <<= 1) {
        struct mark unknown = { .exposure = exposure,
                                .time = clock_wall(),
                                .id = { "unknown" },
                                .request = "an earlier run, whose home it has" };
        const struct mark *mark = earlier ? sandbox_mark(earlier, exposure) : &unknown;
        if (mark && !add_mark(heir, mark))
            return false;
        if (mark)
            store_put_mark(store, heir->record.id, mark);
    }
    heir->marks.saved = heir->marks.in_force;
    return true;
}

static void finish_marking(struct control *control, struct control_task *control_task)
{
    (void)control;
    control_task->sandbox->marks.confirmed |= CONTAINER_OF(control_task, struct marking, control_task)->marks;
    control_task_finish(control_task, NO_REFUSAL);
}

static void run_marking(struct control *control, struct control_task *control_task)
{
    struct marking *marking = CONTAINER_OF(control_task, struct marking, control_task);
    if (!put_in_force(control, marking) || !store_marks(control, control_task->sandbox)) {
        control_task_finish(control_task, REFUSE(STORE_UNAVAILABLE, "what it would read cannot be noted"));
        return;
    }
    marking->marks = control_task->sandbox->marks.saved;
    control_task_confirm(control, control_task, finish_marking);
}

struct control_task *control_task_to_mark(struct sandbox *sandbox, unsigned marks)
{
    struct marking *marking = control_task_new(sizeof *marking, run_marking, sandbox);
    if (!marking)
        return NULL;
    marking->marks = marks;
    return &marking->control_task;
}

/*
 * A mark that another node has stored may not have reached a third node, so with a shared store it does not
 * count as confirmed.
 */
static bool follow_mark(void *context, uint64_t sandbox_id, const struct mark *mark)
{
    struct follower *follower = context;
    struct sandbox *sandbox = state_sandbox_by_id(&follower->control->state, sandbox_id);
    if (!sandbox)
        return true;
    if (!(sandbox->marks.in_force & mark->exposure))
        follower_hold(follower);
    sandbox->marks.saved |= mark->exposure;
    sandbox->marks.confirmed |= fleet_has_peers(&follower->control->fleet) ? 0 : mark->exposure;
    return add_mark(sandbox, mark);
}

bool follow_marks(struct follower *follower, struct error *error)
{
    return store_each_mark(follower->control->store, follower->note->sandbox_id, follow_mark, follower,
                           error);
}
