/* grant list and grant revoke */
#include "view_item.h"

#include "keygate/control/grants.h"

#include <inttypes.h>

bool handle_grant_list(struct call *call)
{
    json_t *grants = json_array();
    LIST_EACH(each, &call->state->sandboxes) {
        const struct sandbox *sandbox = CONTAINER_OF(each, struct sandbox, link);
        if (!scope_has_sandbox(call, sandbox))
            continue;
        bool may_return = sandbox->record.is_run && !sandbox->record.revoked &&
                          state_sandbox(call->state, sandbox->record.name) == sandbox;
        LIST_EACH(link, &sandbox->grants) {
            const struct grant *grant = CONTAINER_OF(link, struct grant, link);
            if (grant_is_live(grant, call->now) && (may_return || sandbox_is_live(sandbox, call->now)))
                json_array_append_new(grants, view_grant(call->state, grant));
        }
    }
    output(call, "grants", grants);
    return true;
}

static void warn_of_overlap(struct call *call, const struct sandbox *sandbox, const struct grant *ended)
{
    LIST_EACH(link, &sandbox->grants) {
        const struct grant *other = CONTAINER_OF(link, struct grant, link);
        if (grant_is_live(other, call->now) && strcmp(other->scope.text, ended->scope.text) == 0 &&
            !call->change.warning.text[0])
            error_format(&call->change.warning,
                         "that grant has ended, but grant %" PRIu64 " still lets %s use %s without asking",
                         other->id, sandbox->record.name, other->scope.text);
    }
}

bool handle_grant_revoke(struct call *call)
{
    struct grant *grant = grant_named(call->state, call->name);
    struct sandbox *sandbox = grant ? state_sandbox_by_id(call->state, grant->sandbox_id) : NULL;
    if (!grant || !scope_has_sandbox(call, sandbox))
        return CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND,
                           "there is no standing grant '%s'; `keygate grant list` shows them", call->name);
    bool ok = change_grant_revoke(call->control, &call->change, sandbox, grant);
    json_object_update_new(call->output, view_grant(call->state, grant));
    warn_of_overlap(call, sandbox, grant);
    output_streams_cut(call);
    return ok;
}
