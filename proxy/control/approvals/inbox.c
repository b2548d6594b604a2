/* Items as they come, wait and lapse. */
#include "control/fleet/follow.h"
#include "inbox_internal.h"

#include "keygate/control/notify.h"
#include "keygate/os/clock.h"

#include <stdlib.h>

enum {
    WAITING_BODIES_EACH = 8,          /* a sandbox's items may hold this many times max_inspect */
    KEPT_REQUEST_MAX = 1024 * 1024,   /* once it is settled */
    KEPT_UNDECIDED = 2 * WAITING_MAX, /* for each sandbox */
};

#define CANNOT_STORE REFUSE(STORE_UNAVAILABLE, "it must wait for a person, and cannot be stored")

struct item *inbox_find(const struct control *control, const char *id)
{
    struct table_entry *entry = table_find(&control->items_by_id, slice_of(id));
    return entry ? CONTAINER_OF(entry, struct item, entry) : NULL;
}

static void add_item(struct control *control, struct item *item, const struct item_record *record)
{
    *item = (struct item){ .record = *record,
                           .sandbox = state_sandbox_by_id(&control->state, record->sandbox_id) };
    table_add(&control->items_by_id, &item->entry, slice_of(item->record.id.text));
    list_append(&control->items, &item->link);
    list_append(&item->sandbox->items, &item->sandbox_link);
}

static void drop_item(struct control *control, struct item *item)
{
    table_remove(&control->items_by_id, &item->entry);
    list_remove(&item->link);
    list_remove(&item->sandbox_link);
    if (item->petition)
        errand_release(&item->petition->errand);
    free(item);
}

void item_put(struct control *control, const struct item_record *record, struct slice note)
{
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
    item_put(control, &record, slice_of(note));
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
    const struct errand *errand = item->petition ? &item->petition->errand : NULL;
    millis expiry = item_expiry(control, item);
    if (item->record.state == ITEM_SENDING)
        return item->is_dispatched || fleet_has_other(control, item->record.node) ||
               item_end(control, item, ITEM_UNKNOWN,
                        "keygate stopped, or its store failed, before the outcome was stored");
    if (item->record.is_queued && item->sandbox->record.revoked)
        return item_end(control, item, ITEM_WITHDRAWN, "its sandbox was revoked");
    if (item->record.is_queued)
        return expiry == 0 || now < expiry ||
               item_end(control, item, ITEM_EXPIRED, "no one decided within queue_ttl");
    if (!errand)
        return fleet_has_other(control, item->record.node) ||
               item_end(control, item, ITEM_WITHDRAWN, "keygate stopped while it waited");
    if (errand->state == ERRAND_OPEN)
        return true;
    return item_end(control, item,
                    errand->left_because.code == REFUSAL_APPROVAL_TIMEOUT ? ITEM_EXPIRED : ITEM_WITHDRAWN,
                    errand->left_because.code ? errand->left_because.cause : "its client hung up");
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
    return item->petition && item->petition->errand.state != ERRAND_OPEN;
}

/* Finds the item that the record is a retry of, or else whether there is room for another. */
static struct refusal survey(const struct control *control, const struct sandbox *sandbox,
                             const struct item_record *record, struct item **original)
{
    uint64_t size = record->size, count = 0;
    LIST_EACH(link, &sandbox->items) {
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

static struct refusal file(struct control *control, struct petition *petition, struct item **item)
{
    struct errand *errand = &petition->errand;
    struct item_record record = {
        .id = errand->id,
        .sandbox_id = errand->sandbox->record.id,
        .is_queued = petition->is_queued,
        .fingerprint = petition->likeness,
        .size = errand->parcel.len,
        .created = clock_wall(),
    };
    memcpy(record.node, control->fleet.self.id, NODE_ID_SIZE);
    struct refusal refusal = survey(control, errand->sandbox, &record, item);
    if (refusal.code || *item)
        return refusal;
    struct item *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return OUT_OF_MEMORY;

    struct error error;
    store_begin(control->store);
    store_add_item(control->store, &record);
    store_put_part(control->store, record.id.text, PART_SUMMARY, buffer_slice(&errand->text));
    store_put_part(control->store, record.id.text, PART_REQUEST, buffer_slice(&errand->parcel));
    if (!control_commit(control, &error)) {
        free(fresh);
        return CANNOT_STORE;
    }
    add_item(control, *item = fresh, &record);
    errand->sandbox->items_filed++;
    notify_of_item(control, fresh);
    return NO_REFUSAL;
}

static void run_petition(struct control *control, struct errand *errand)
{
    struct petition *petition = CONTAINER_OF(errand, struct petition, errand);
    struct item *item = NULL;
    uint64_t filed_before = errand->sandbox->items_filed;
    struct refusal refusal = errand->state == ERRAND_OPEN ? file(control, petition, &item) : NO_REFUSAL;
    bool is_new = errand->sandbox->items_filed > filed_before;
    buffer_free(&errand->text);
    buffer_free(&errand->parcel);
    if (item)
        errand->id = item->record.id;
    if (item && !petition->is_queued)
        item->petition = petition;
    else if (!errand_finish(errand, refusal) && item && is_new)
        item_end(control, item, ITEM_WITHDRAWN, "its client was not told that it was queued");
}

struct petition *petition_new(struct sandbox *sandbox)
{
    return errand_new(sizeof(struct petition), run_petition, sandbox);
}

/* If its client has left, it stays open here, and the sweep stores that it was never sent. */
static void pass_on_decision(struct control *control, struct item *item, const struct item_record *record)
{
    struct petition *petition = item->petition;
    struct error ignored;
    if (petition->errand.state != ERRAND_OPEN && record->state == ITEM_APPROVED)
        return;
    memcpy(petition->approver, record->decided_by, ACTOR_SIZE);
    if (record->state == ITEM_REJECTED)
        (void)!store_get_part(control->store, record->id.text, PART_NOTE, &petition->errand.text, &ignored);
    item->petition = NULL;
    errand_finish(&petition->errand,
                  record->state == ITEM_APPROVED ? NO_REFUSAL
                  : record->state == ITEM_REJECTED
                      ? REJECTED_BY_PERSON
                      : REFUSE(STORE_UNAVAILABLE, "this node was out of touch, and it has stopped waiting"));
    crew_nudge(control->crew);
    item_adopt(control, item, record);
}

static bool follow_item(void *context, const struct item_record *record)
{
    struct control *control = context;
    struct item *item = inbox_find(control, record->id.text);
    if (item && item->petition && record->state != ITEM_WAITING)
        pass_on_decision(control, item, record);
    else if (item && !item->is_dispatched)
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
