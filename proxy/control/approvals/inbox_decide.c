/* A person's decisions. */
#include "inbox_internal.h"

#include "keygate/control/grants.h"
#include "keygate/os/clock.h"

#include <stdio.h>

static struct item_record decided(const struct item *item, const struct change *change, enum item_state state)
{
    struct item_record record = item->record;
    record.state = state;
    record.decided = clock_wall();
    snprintf(record.decided_by, sizeof record.decided_by, "%s", change->actor);
    return record;
}

static struct admin_action admin_action_for(const char *action, const struct item *item,
                                            const json_t *summary)
{
    return (struct admin_action){ .action = action,
                                  .target = item->record.id.text,
                                  .sandbox = item->sandbox->record.name,
                                  .rule = slice_at(summary, "rule").ptr };
}

/* False if its client has just stopped waiting. */
static bool answer_approval_request(struct item *item, struct refusal refusal)
{
    struct approval_request *approval_request = item->approval_request;
    item->approval_request = NULL;
    return approval_request && control_task_finish(&approval_request->control_task, refusal);
}

bool change_item_reject(struct control *control, struct change *change, struct item *item,
                        struct slice reason)
{
    struct item_record record = decided(item, change, ITEM_REJECTED);
    json_t *summary = inbox_read_part(control, record.id.text, PART_SUMMARY);
    store_begin(control->store);
    item_put(control, item, &record, reason);
    /* A queued item outlasts a restart, so it goes on waiting unless the store takes the rejection. */
    bool ok = (record.is_queued ? commit_refusal : commit_restriction)(
        control, change, admin_action_for("pending.reject", item, summary));
    json_decref(summary);
    if (!ok && record.is_queued)
        return false;
    if (item->approval_request)
        buffer_add(&item->approval_request->control_task.text, reason);
    answer_approval_request(item, REJECTED_BY_PERSON);
    workers_wake(control->workers);
    item_adopt(control, item, &record);
    return ok;
}

/* Call it before the request is sent, since the agent may follow the answer with its next request at once. */
static void make_grant(struct control *control, struct change *change, struct item *item,
                       const struct grant **grant)
{
    struct change own = { .actor = change->actor };
    if (!*grant)
        return;
    *grant = item->grant = change_grant_create(control, &own, item->sandbox, *grant);
    if (!*grant)
        error_format(&change->warning, "it is approved, but no grant was made: %s", own.error.text);
}

bool item_end_grant(struct control *control, struct item *item)
{
    struct grant *grant = item->grant;
    item->grant = NULL;
    if (grant)
        IGNORE_RESULT(
            change_grant_revoke(control, &(struct change){ .actor = "keygate" }, item->sandbox, grant));
    return grant != NULL;
}

static bool approve_asked(struct control *control, struct change *change, struct item *item,
                          const json_t *summary, const struct grant **grant)
{
    struct item_record record = decided(item, change, ITEM_APPROVED);
    store_begin(control->store);
    item_put(control, item, &record, SLICE(""));
    if (!commit_permission(control, change, admin_action_for("pending.approve", item, summary)))
        return false;
    if (!item->approval_request) { /* its client waits on another node */
        make_grant(control, change, item, grant);
        item_adopt(control, item, &record);
        return true;
    }
    memcpy(item->approval_request->approver, record.decided_by, ACTOR_SIZE);
    if (item->approval_request->control_task.state == CONTROL_TASK_OPEN)
        make_grant(control, change, item, grant);
    if (!answer_approval_request(item, NO_REFUSAL)) {
        item_end_grant(control, item);
        item_end(control, item, ITEM_WITHDRAWN, "it stopped waiting just as it was approved");
        return CHANGE_FAIL(change, CHANGE_REFUSED, "it has just stopped waiting; nothing was sent");
    }
    workers_wake(control->workers);
    item_adopt(control, item, &record);
    return true;
}

static bool approve_queued(struct control *control, struct change *change, struct item *item,
                           const json_t *summary, struct slice edit, const struct grant **grant)
{
    struct own_request *own_request = draft_prepare(control, change, item, edit);
    if (!own_request)
        return false;
    struct item_record record = decided(item, change, ITEM_SENDING);
    record.is_edited = own_request->is_edited;
    memcpy(record.node, control->fleet.self.id, NODE_ID_SIZE);
    memcpy(own_request->approver, record.decided_by, ACTOR_SIZE);
    store_begin(control->store);
    item_put(control, item, &record, SLICE(""));
    if (record.is_edited) {
        store_put_part(control->store, record.id.text, PART_EDITED_REQUEST,
                       buffer_slice(&own_request->control_task.packed_request));
        store_put_part(control->store, record.id.text, PART_EDITED_BRIEF,
                       buffer_slice(&own_request->control_task.text));
    }
    bool ok = commit_permission(
        control, change,
        admin_action_for(record.is_edited ? "pending.edit" : "pending.approve", item, summary));
    if (ok) {
        item_adopt(control, item, &record);
        make_grant(control, change, item, grant);
        item->is_own_request = true;
        control_send_own_request(control, own_request);
    }
    control_task_release(&own_request->control_task);
    return ok;
}

bool change_item_approve(struct control *control, struct change *change, struct item *item, struct slice edit,
                         const struct grant **grant)
{
    if ((item->record.is_queued || item->approval_request) && (!control->workers || control->state.draining))
        return CHANGE_FAIL(change, CHANGE_REFUSED,
                           "only a running server can send it; start `keygate serve`");
    /* It may be past its time and still open, since the sweep ends it only once it trusts the clock. */
    if (item->record.is_queued && clock_wall() >= item_expiry(control, item))
        return CHANGE_FAIL(change, CHANGE_REFUSED, "no one decided within queue_ttl, so it cannot be sent");
    if (edit.ptr && !item->record.is_queued)
        return CHANGE_FAIL(
            change, CHANGE_REFUSED,
            "only a queued request can be edited; this one's client is waiting, so reject it with a --reason");
    json_t *summary = inbox_read_part(control, item->record.id.text, PART_SUMMARY);
    bool ok = item->record.is_queued ? approve_queued(control, change, item, summary, edit, grant)
                                     : approve_asked(control, change, item, summary, grant);
    json_decref(summary);
    return ok;
}
