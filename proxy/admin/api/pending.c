/* pending, approve and reject */
#include "view_item.h"

#include "keygate/base/encoding.h"
#include "keygate/control/grants.h"
#include "keygate/http/packed_request.h"

#include <stdlib.h>

enum { RECENT_SHOWN = 50, POLLED_MAX = 1024 * 1024, REASON_MAX = 2000, GRANT_USES_MAX = 1000000 };

static bool fail_in_store(struct call *call)
{
    call->change.result = CHANGE_FAILED;
    return false;
}

static bool has_item(const struct call *call, const struct item_record *record)
{
    return scope_has_sandbox(call, state_sandbox_by_id(call->state, record->sandbox_id));
}

static bool list_item(const struct call *call, json_t *items, const struct item_record *record)
{
    return !has_item(call, record) || json_array_append_new(items, view_item(call->control, record)) == 0;
}

static bool collect_record(void *records, const struct item_record *record)
{
    buffer_add(records, (struct slice){ (const char *)record, sizeof *record });
    return !((struct buffer *)records)->failed;
}

bool handle_pending_list(struct call *call)
{
    json_t *open = json_array(), *recent = json_array();
    struct buffer settled = { 0 };
    inbox_sweep(call->control);
    bool ok = store_each_settled_item(call->control->store, scope_owner(call), RECENT_SHOWN, collect_record,
                                      &settled, &call->change.error);
    bool is_whole = true;
    for (size_t i = 0; i < settled.len / sizeof(struct item_record); i++)
        is_whole &= list_item(call, recent, (const struct item_record *)(const void *)settled.data + i);
    LIST_EACH(link, &call->control->items)
        is_whole &= list_item(call, open, &CONTAINER_OF(link, struct item, link)->record);
    if (!is_whole)
        error_format(&call->change.warning, "some items cannot be read from the store, and are left out");
    output(call, "pending", open);
    output(call, "recent", recent);
    buffer_free(&settled);
    return ok || fail_in_store(call);
}

static bool require_record(struct call *call, struct item_record *record)
{
    if (!store_get_item(call->control->store, call->name, record, &call->change.error))
        return fail_in_store(call);
    return (record->id.text[0] && has_item(call, record)) ||
           CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND,
                       "no request with the id '%s' has waited; `keygate pending` shows those that do",
                       call->name);
}

static bool output_item(struct call *call, struct item_record *record)
{
    return require_record(call, record) &&
           (json_object_update_new(call->output, view_item(call->control, record)) == 0 ||
            CHANGE_FAIL(&call->change, CHANGE_FAILED, "the item cannot be read from the store"));
}

static bool read_packed_request(struct call *call, const struct item_record *record,
                                struct buffer *packed_request)
{
    return store_get_part(call->control->store, record->id.text,
                          record->is_edited ? PART_EDITED_REQUEST : PART_REQUEST, packed_request,
                          &call->change.error) ||
           fail_in_store(call);
}

bool handle_pending_show(struct call *call)
{
    struct item_record record;
    struct buffer packed_request = { 0 };
    inbox_sweep(call->control);
    /* While it is being sent, its approver keeps asking. */
    bool ok = output_item(call, &record) && ((record.state == ITEM_SENDING && record.size > POLLED_MAX) ||
                                             read_packed_request(call, &record, &packed_request));
    if (ok)
        view_item_whole(call->control, &record, buffer_slice(&packed_request), call->output);
    buffer_free(&packed_request);
    return ok;
}

bool handle_pending_body(struct call *call)
{
    struct item_record record;
    struct buffer packed_request = { 0 }, encoded = { .cap = SIZE_MAX };
    struct slice body;
    bool ok = require_record(call, &record) && read_packed_request(call, &record, &packed_request);
    state_mask_keys(call->state, NO_OWNER, packed_request.data, packed_request.len);
    struct request *request = ok ? packed_request_read(buffer_slice(&packed_request), &body) : NULL;
    if (request) {
        base64_encode(body, &encoded);
        output(call, "body", encoded.failed ? NULL : json_string(buffer_string(&encoded)));
    }
    free(request);
    buffer_free(&packed_request);
    buffer_free(&encoded);
    return ok && (request || CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND, "its body is no longer kept"));
}

static bool require_waiting(struct call *call, struct item **item)
{
    struct item_record record;
    inbox_sweep(call->control);
    *item = inbox_find(call->control, call->name);
    const struct item_record *open = *item ? &(*item)->record : NULL;
    if (open && open->state == ITEM_WAITING && has_item(call, open) &&
        (open->is_queued || (*item)->approval_request || fleet_has_other(call->control, open->node)))
        return true;
    if (!require_record(call, &record))
        return false;
    output(call, "state", json_string(item_state_name(record.state)));
    return CHANGE_FAIL(&call->change, CHANGE_REFUSED, "request %s no longer waits: its state is '%s'%s%s",
                       call->name, item_state_name(record.state),
                       record.decided_by[0] ? ", as decided by " : "", record.decided_by);
}

/* It is for the rule and the effect that the person was shown, whichever would decide the request now. */
static bool input_grant(struct call *call, struct grant *wanted)
{
    millis duration = 0;
    uint64_t uses = 0;
    if (!input_duration(call, "for", &duration))
        return false;
    if (input_text(call, "uses") &&
        (!slice_to_number(input_bytes(call, "uses"), GRANT_USES_MAX, &uses) || uses == 0))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "--uses takes a whole number from 1 to %d",
                           GRANT_USES_MAX);
    if (duration == 0 && uses == 0)
        return true;
    wanted->expires = duration ? call->now + duration : NEVER;
    wanted->uses_left = uses ? (int64_t)uses : USES_UNCOUNTED;
    json_t *summary = inbox_read_part(call->control, call->name, PART_SUMMARY);
    bool ok = effect_parse(slice_at(summary, "effect"), &wanted->effect) &&
              slice_to_string(slice_at(summary, "scope"), wanted->scope.text, sizeof wanted->scope.text);
    if (json_is_array(json_object_get(summary, "trifecta")))
        error_format(&call->change.warning,
                     "a grant never lifts the trifecta, so this sandbox's outbound requests will still wait");
    json_decref(summary);
    return ok || CHANGE_FAIL(&call->change, CHANGE_FAILED, "the item cannot be read from the store");
}

bool handle_pending_approve(struct call *call)
{
    struct item *item;
    struct grant wanted = { 0 };
    if (role_of(call) == ROLE_DEVELOPER && !rights_of(call)->self_approves)
        return CALL_FAIL(call, 403,
                         "you may reject your own sandboxes' requests, but an approver must approve them");
    if (!require_waiting(call, &item) || !input_grant(call, &wanted))
        return false;
    const struct grant *grant = wanted.scope.text[0] ? &wanted : NULL;
    struct buffer edit = { .cap = SIZE_MAX, .sensitive = true };
    bool ok =
        (base64_decode(input_bytes(call, "body"), &edit) ||
         CHANGE_FAIL(&call->change, CHANGE_INVALID, "the body is not base64")) &&
        change_item_approve(call->control, &call->change, item,
                            input_text(call, "body") ? buffer_slice(&edit) : (struct slice){ 0 }, &grant);
    buffer_free(&edit);
    if (ok)
        output(call, "grant", grant ? view_grant(call->state, grant) : json_null());
    return ok && output_item(call, &(struct item_record){ 0 });
}

bool handle_pending_reject(struct call *call)
{
    struct item *item;
    struct slice reason = input_bytes(call, "reason");
    if (reason.len > REASON_MAX || slice_has(reason, '\0'))
        return CHANGE_FAIL(&call->change, CHANGE_INVALID, "a reason is text of at most %d bytes", REASON_MAX);
    return require_waiting(call, &item) && change_item_reject(call->control, &call->change, item, reason) &&
           output_item(call, &(struct item_record){ 0 });
}
