/* Adding items to the inbox, ending those that lapse, and following other nodes' items. */
#include "control/fleet/follow.h"
#include "inbox_internal.h"

#include "keygate/base/invariant.h"
#include "keygate/control/notify.h"
#include "keygate/os/clock.h"
#include "keygate/os/spawn.h"

#include <stdlib.h>

enum {
    WAITING_BODIES_EACH = 8,          /* a sandbox's items may hold this many times max_inspect */
    KEPT_REQUEST_MAX = 1024 * 1024,   /* a larger request is erased when its item ends */
    KEPT_UNDECIDED = 2 * WAITING_MAX, /* items of one sandbox that are kept after ending undecided */
};

#define CANNOT_STORE REFUSE(STORE_UNAVAILABLE, "it must wait for a person, and cannot be stored")

struct item *inbox_find(const struct control *control, const char *id)
{
    INVARIANT(thread_is_main());
    struct table_entry *entry = table_find(&control->items_by_id, slice_of(id));
    return entry ? CONTAINER_OF(entry, struct item, entry) : NULL;
}

static void add_item(struct control *control, struct item *item, const struct item_record *record)
{
    *item = (struct item){ .record = *record,
                           .sandbox = state_sandbox_by_id(&control->state, record->sandbox_id) };
    sandbox_hold(item->sandbox);
    table_add(&control->items_by_id, &item->entry, slice_of(item->record.id.text));
    list_append(&control->items, &item->link);
    list_append(&item->sandbox->inbox.items, &item->sandbox_link);
}

static void drop_item(struct control *control, struct item *item)
{
    table_remove(&control->items_by_id, &item->entry);
    list_remove(&item->link);
    list_remove(&item->sandbox_link);
    if (item->approval_request)
        control_task_release(&item->approval_request->control_task);
    sandbox_release(item->sandbox);
    free(item);
}

static bool is_legal_move(const struct item_record *from, enum item_state to)
{
    switch (to) {
    case ITEM_APPROVED:
        return from->state == ITEM_WAITING && !from->is_queued;
    case ITEM_SENDING:
        return from->state == ITEM_WAITING && from->is_queued;
    case ITEM_REJECTED:
    case ITEM_EXPIRED:
    case ITEM_WITHDRAWN:
        return from->state == ITEM_WAITING;
    case ITEM_SENT:
    case ITEM_UNKNOWN:
    case ITEM_WAITING: /* it was approved, but could not be sent */
        return from->state == ITEM_SENDING;
    }
    return false;
}

void item_put(struct control *control, const struct item *item, const struct item_record *record,
              struct slice note)
{
    INVARIANT(is_legal_move(&item->record, record->state));
    store_update_item(control->store, record);
    store_put_part(control->store, record->id.text, PART_NOTE, note);
    if (record->state > ITEM_SENDING && record->size > KEPT_REQUEST_MAX)
        store_put_part(control->store, record->id.text, PART_REQUEST, SLICE(""));
    if (record->state == ITEM_WAITING || (record->state > ITEM_SENDING && record->size > KEPT_REQUEST_MAX))
        store_put_part(control->store, record->id.text, PART_EDITED_REQUEST, SLICE(""));
    if (record->state == ITEM_WAITING)
        store_put_part(control->store, record->id.text, PART_EDITED_BRIEF, SLICE(""));
}

void item_adopt(struct control *control, struct item *item, const struct item_record *record)
{
    item->record = *record;
    if (record->state > ITEM_SENDING)
        drop_item(control, item);
}

bool item_end(struct control *control, struct item *item, enum item_state state, const char *note)
{
    struct error error;
    struct item_record record = item->record;
    record.state = state;
    record.decided = record.decided ? record.decided : clock_wall();
    store_begin(control->store);
    item_put(control, item, &record, slice_of(note));
    store_trim_items(control->store, record.sandbox_id, KEPT_UNDECIDED);
    if (!control_commit(control, &error))
        return false;
    item_adopt(control, item, &record);
    return true;
}

millis item_expiry(const struct control *control, const struct item *item)
{
    const struct policy *policy = control->state.policy;
    if (!policy || item->record.state != ITEM_WAITING)
        return 0;
    return item->record.is_queued ? expiry_time(item->sandbox->record.expires) + policy->settings.queue_ttl
                                  : item->record.created + policy->settings.ask_timeout;
}

/* False if the store has failed. */
static bool sweep_item(struct control *control, struct item *item, millis now)
{
    const struct control_task *control_task =
        item->approval_request ? &item->approval_request->control_task : NULL;
    millis expiry = item_expiry(control, item);
    if (item->record.state == ITEM_SENDING)
        return item->is_own_request || fleet_has_other(control, item->record.node) ||
               item_end(control, item, ITEM_UNKNOWN,
                        "keygate stopped, or its store failed, before the outcome was stored");
    if (item->record.is_queued && item->sandbox->record.revoked)
        return item_end(control, item, ITEM_WITHDRAWN, "its sandbox was revoked");
    if (item->record.is_queued)
        return expiry == 0 || now < expiry ||
               item_end(control, item, ITEM_EXPIRED, "no one decided within queue_ttl");
    if (!control_task)
        return fleet_has_other(control, item->record.node) ||
               item_end(control, item, ITEM_WITHDRAWN, "keygate stopped while it waited");
    if (control_task->state == CONTROL_TASK_OPEN)
        return true;
    return item_end(
        control, item,
        control_task->left_because.code == REFUSAL_APPROVAL_TIMEOUT ? ITEM_EXPIRED : ITEM_WITHDRAWN,
        control_task->left_because.code ? control_task->left_because.cause : "its client hung up");
}

void inbox_sweep(struct control *control)
{
    fleet_lock(control);
    millis now = timekeeping_certain(control);
    LIST_EACH(link, &control->items) {
        if (!fleet_may_write(control) || !sweep_item(control, CONTAINER_OF(link, struct item, link), now))
            break;
    }
    fleet_unlock(control);
}

static bool has_been_left(const struct item *item)
{
    return item->approval_request && item->approval_request->control_task.state != CONTROL_TASK_OPEN;
}

/* Finds the item that the record is a retry of, or else whether there is room for another. */
static struct refusal survey(const struct control *control, const struct sandbox *sandbox,
                             const struct item_record *record, struct item **original)
{
    uint64_t size = record->size, count = 0;
    LIST_EACH(link, &sandbox->inbox.items) {
        struct item *item = CONTAINER_OF(link, struct item, sandbox_link);
        if (record->is_queued && item->record.is_queued &&
            slice_equal(digest_slice(&item->record.fingerprint), digest_slice(&record->fingerprint))) {
            *original = item;
            return NO_REFUSAL;
        }
        size += item->record.size;
        count += !has_been_left(item);
    }
    if (count >= WAITING_MAX)
        return REFUSE(TOO_MANY_WAITING, "100 of this sandbox's requests wait for a person already");
    return size > WAITING_BODIES_EACH * control->state.policy->settings.max_inspect +
                       (uint64_t)WAITING_MAX * HEAD_MAX
               ? REFUSE(TOO_MANY_WAITING,
                        "this sandbox's requests that wait for a person are too large together")
               : NO_REFUSAL;
}

static struct refusal file(struct control *control, struct approval_request *approval_request,
                           struct item **item)
{
    struct control_task *control_task = &approval_request->control_task;
    struct item_record record = {
        .id = control_task->id,
        .sandbox_id = control_task->sandbox->record.id,
        .is_queued = approval_request->is_queued,
        .fingerprint = approval_request->likeness,
        .size = control_task->packed_request.len,
        .created = clock_wall(),
    };
    memcpy(record.node, control->fleet.self.id, NODE_ID_SIZE);
    struct refusal refusal = survey(control, control_task->sandbox, &record, item);
    if (refusal.code || *item)
        return refusal;
    struct item *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return OUT_OF_MEMORY;

    struct error error;
    store_begin(control->store);
    store_add_item(control->store, &record);
    store_put_part(control->store, record.id.text, PART_SUMMARY, buffer_slice(&control_task->text));
    store_put_part(control->store, record.id.text, PART_REQUEST, buffer_slice(&control_task->packed_request));
    if (!control_commit(control, &error)) {
        free(fresh);
        return CANNOT_STORE;
    }
    add_item(control, *item = fresh, &record);
    control_task->sandbox->inbox.filed++;
    notify_of_item(control, fresh);
    return NO_REFUSAL;
}

static void run_approval_request(struct control *control, struct control_task *control_task)
{
    struct approval_request *approval_request =
        CONTAINER_OF(control_task, struct approval_request, control_task);
    struct item *item = NULL;
    uint64_t filed_before = control_task->sandbox->inbox.filed;
    struct refusal refusal =
        control_task->state == CONTROL_TASK_OPEN ? file(control, approval_request, &item) : NO_REFUSAL;
    bool is_new = control_task->sandbox->inbox.filed > filed_before;
    buffer_free(&control_task->text);
    buffer_free(&control_task->packed_request);
    if (item)
        control_task->id = item->record.id;
    if (item && !approval_request->is_queued)
        item->approval_request = approval_request;
    else if (!control_task_finish(control_task, refusal) && item && is_new)
        item_end(control, item, ITEM_WITHDRAWN, "its client was not told that it was queued");
}

struct approval_request *approval_request_new(struct sandbox *sandbox)
{
    return control_task_new(sizeof(struct approval_request), run_approval_request, sandbox);
}

/*
 * Gives the waiting client another node's decision. If an approved client has left, the item stays open, and
 * the sweep stores that it was never sent.
 */
static void pass_on_decision(struct control *control, struct item *item, const struct item_record *record)
{
    struct approval_request *approval_request = item->approval_request;
    struct error ignored;
    if (approval_request->control_task.state != CONTROL_TASK_OPEN && record->state == ITEM_APPROVED)
        return;
    memcpy(approval_request->approver, record->decided_by, ACTOR_SIZE);
    if (record->state == ITEM_REJECTED)
        IGNORE_RESULT(store_get_part(control->store, record->id.text, PART_NOTE,
                                     &approval_request->control_task.text, &ignored));
    item->approval_request = NULL;
    control_task_finish(
        &approval_request->control_task,
        record->state == ITEM_APPROVED ? NO_REFUSAL
        : record->state == ITEM_REJECTED
            ? REJECTED_BY_PERSON
            : REFUSE(STORE_UNAVAILABLE, "this node was out of touch, and it has stopped waiting"));
    workers_wake(control->workers);
    item_adopt(control, item, record);
}

static bool follow_item(void *context, const struct item_record *record)
{
    struct control *control = context;
    struct item *item = inbox_find(control, record->id.text);
    if (item && item->approval_request && record->state != ITEM_WAITING)
        pass_on_decision(control, item, record);
    else if (item && !item->is_own_request)
        item_adopt(control, item, record);
    if (item || record->state > ITEM_SENDING || !state_sandbox_by_id(&control->state, record->sandbox_id))
        return true;
    if ((item = malloc(sizeof *item)))
        add_item(control, item, record);
    return item != NULL;
}

static bool follow_one(struct control *control, struct request_id id, struct error *error)
{
    struct item_record record;
    if (!store_get_item(control->store, id.text, &record, error))
        return false;
    if (!record.id.text[0])
        record = (struct item_record){ .id = id, .state = ITEM_WITHDRAWN };
    return follow_item(control, &record) || FAIL(error, "out of memory");
}

bool follow_items(struct follower *follower, struct error *error)
{
    struct control *control = follower->control;
    struct request_id id;
    if (follower->note->name)
        return !slice_to_string(slice_of(follower->note->name), id.text, sizeof id.text) ||
               follow_one(control, id, error);
    LIST_EACH(link, &control->items) {
        if (!follow_one(control, CONTAINER_OF(link, struct item, link)->record.id, error))
            return false;
    }
    return store_each_open_item(control->store, follow_item, control, error);
}

void inbox_free(struct control *control)
{
    LIST_EACH(link, &control->items)
        drop_item(control, CONTAINER_OF(link, struct item, link));
    table_free(&control->items_by_id);
}
