#include "keygate/control/stopgap.h"

size_t stopgap_apply(struct control *control, struct stopgap *stopgap)
{
    workers_suspend(control->workers);
    list_append(&control->state.stopgaps, &stopgap->link);
    return workers_resume(control->workers);
}

void stopgap_lift(struct control *control, struct stopgap *stopgap)
{
    if (!stopgap->link.list)
        return;
    workers_suspend(control->workers);
    list_remove(&stopgap->link);
    workers_resume(control->workers);
}

static bool covers(const struct stopgap *stopgap, const struct state *state, const struct sandbox *sandbox,
                   const char *credential)
{
    if (stopgap->grant_id != 0 || (stopgap->sandbox_id != 0 && stopgap->sandbox_id != sandbox->record.id))
        return false;
    if (stopgap->owner[0] && strcmp(stopgap->owner, sandbox->record.owner) != 0)
        return false;
    if (strcmp(stopgap->credential, credential ? credential : "") != 0)
        return false;
    return !stopgap->secret || stopgap->secret == state_secret_for(state, sandbox, stopgap->credential);
}

struct refusal stopgaps_check(const struct state *state, const struct sandbox *sandbox,
                              const char *credential)
{
    LIST_EACH(link, &state->stopgaps) {
        const struct stopgap *stopgap = CONTAINER_OF(link, struct stopgap, link);
        if (covers(stopgap, state, sandbox, credential))
            return stopgap->refusal;
    }
    return NO_REFUSAL;
}

bool stopgaps_cover_grant(const struct state *state, const struct grant *grant)
{
    LIST_EACH(link, &state->stopgaps) {
        if (CONTAINER_OF(link, struct stopgap, link)->grant_id == grant->id)
            return true;
    }
    return false;
}
