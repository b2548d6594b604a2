#include "commit.h"

#include "keygate/audit/line.h"
#include "keygate/os/clock.h"

#define MAY_BE_UNDONE "but a restart could undo it: repeat this command once the store works"

bool log_admin_action(struct control *control, const char *actor, struct admin_action admin_action,
                      bool already_done, struct error *error)
{
    struct buffer unchained = { 0 };
    audit_line_begin(&unchained, time_format(clock_wall()).text, "admin");
    audit_line_text(&unchained, "actor", actor);
    audit_line_text(&unchained, "action", admin_action.action);
    audit_line_text(&unchained, "target", admin_action.target);
    audit_line_text(&unchained, "credential", admin_action.credential);
    audit_line_text(&unchained, "owner", admin_action.owner);
    audit_line_text(&unchained, "sandbox", admin_action.sandbox);
    audit_line_text(&unchained, "rule", admin_action.rule);
    audit_line_text(&unchained, "detail", admin_action.detail);
    audit_line_end(&unchained);

    struct checkpoint head;
    struct slice line = buffer_slice(&unchained), none = SLICE("");
    if (already_done && !unchained.failed)
        audit_keep(control->audit, line);
    bool ok = (!unchained.failed || FAIL(error, "out of memory")) &&
              audit_write(control->audit, already_done ? none : line, none, error) &&
              audit_sync(control->audit, &head, error);
    buffer_free(&unchained);
    return ok;
}

bool commit_permission(struct control *control, struct change *change, struct admin_action admin_action)
{
    if (store_check(control->store, &change->error) &&
        log_admin_action(control, change->actor, admin_action, false, &change->error) &&
        store_commit(control->store, &change->error))
        return true;
    store_rollback(control->store);
    return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
}

static void log_or_warn(struct control *control, struct change *change, struct admin_action admin_action)
{
    struct error log_error;
    if (!log_admin_action(control, change->actor, admin_action, true, &log_error))
        error_format(&change->warning, "%s, so this change %s", log_error.text,
                     control->workers ? "will be logged once that is mended" : "is not in the audit log");
}

bool commit_refusal(struct control *control, struct change *change, struct admin_action admin_action)
{
    if (!store_commit(control->store, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
    log_or_warn(control, change, admin_action);
    return true;
}

bool commit_restriction(struct control *control, struct change *change, struct admin_action admin_action)
{
    log_or_warn(control, change, admin_action);
    if (store_commit(control->store, &change->error))
        return true;
    if (!control->workers)
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
    if (!overlap_end_uninformed() || control->fleet.is_shared)
        return CHANGE_FAIL(
            change, CHANGE_FAILED,
            "%s. The change is in force on this node alone, and may not last: repeat this command on another node, or once the store works",
            change->error.text);
    return CHANGE_FAIL(change, CHANGE_FAILED,
                       "%s. The change is in force in the running server (streams cut: %zu), " MAY_BE_UNDONE,
                       change->error.text, change->streams_cut);
}

void commit_note_kept(struct change *change)
{
    struct error before = change->error;
    const char *doubt = strstr(before.text, MAY_BE_UNDONE);
    if (doubt)
        error_format(&change->error,
                     "%.*sand is kept in the file " HOME_REVOCATIONS ", so it outlasts a restart",
                     (int)(doubt - before.text), before.text);
}

bool require_credential(const struct control *control, struct change *change, const char *name)
{
    const struct state *state = &control->state;
    return state_secret(state, name) || (state->policy && policy_credential(state->policy, name)) ||
           CHANGE_FAIL(change, CHANGE_NOT_FOUND, "there is no credential or secret named '%s'", name);
}
