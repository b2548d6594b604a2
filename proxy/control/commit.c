#include "commit.h"

#include "keygate/audit/draft.h"
#include "keygate/os/clock.h"

#define MAY_BE_UNDONE "but a restart could undo it: repeat this command once the store works"

bool log_deed(struct control *control, const char *actor, struct deed deed, bool already_done,
              struct error *error)
{
    struct buffer draft = { 0 };
    draft_begin(&draft, time_format(clock_wall()).text, "admin");
    draft_text(&draft, "actor", actor);
    draft_text(&draft, "action", deed.action);
    draft_text(&draft, "target", deed.target);
    draft_text(&draft, "credential", deed.credential);
    draft_text(&draft, "owner", deed.owner);
    draft_text(&draft, "sandbox", deed.sandbox);
    draft_text(&draft, "rule", deed.rule);
    draft_end(&draft);

    struct checkpoint head;
    struct slice line = buffer_slice(&draft), none = SLICE("");
    if (already_done && !draft.failed)
        audit_keep(control->audit, line);
    bool ok = (!draft.failed || FAIL(error, "out of memory")) &&
              audit_write(control->audit, already_done ? none : line, none, error) &&
              audit_sync(control->audit, &head, error);
    buffer_free(&draft);
    return ok;
}

bool commit_grant(struct control *control, struct change *change, struct deed deed)
{
    if (store_check(control->store, &change->error) &&
        log_deed(control, change->actor, deed, false, &change->error) &&
        store_commit(control->store, &change->error))
        return true;
    store_rollback(control->store);
    return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
}

static void log_or_warn(struct control *control, struct change *change, struct deed deed)
{
    struct error log_error;
    if (!log_deed(control, change->actor, deed, true, &log_error))
        error_format(&change->warning, "%s, so this change %s", log_error.text,
                     control->crew ? "will be logged once that is mended" : "is not in the audit log");
}

bool commit_refusal(struct control *control, struct change *change, struct deed deed)
{
    if (!store_commit(control->store, &change->error))
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
    log_or_warn(control, change, deed);
    return true;
}

bool commit_restriction(struct control *control, struct change *change, struct deed deed)
{
    log_or_warn(control, change, deed);
    if (store_commit(control->store, &change->error))
        return true;
    if (!control->crew)
        return CHANGE_FAIL(change, CHANGE_FAILED, "%s; nothing was changed", change->error.text);
    if (control->fleet.is_shared)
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
