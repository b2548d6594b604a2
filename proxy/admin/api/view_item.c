#include "view_item.h"

#include "keygate/base/encoding.h"
#include "keygate/brief/brief.h"
#include "keygate/http/coding.h"
#include "keygate/http/packed_request.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BODY_SHOWN = 1024 * 1024 };

#define HOLDS_KEY "It holds a real key, which is shown as asterisks and would be sent as it is."

static bool mask_string(const struct state *state, json_t *string, bool with_placeholders)
{
    struct buffer text = { .cap = SIZE_MAX, .sensitive = true };
    buffer_add(&text, slice_of_json(string));
    bool holds_key = state_mask_keys(state, NO_OWNER, text.data, text.len);
    if ((with_placeholders && minted_mask_in(text.data, text.len)) || holds_key || text.failed)
        json_string_setn_nocheck(string, buffer_slice(&text).ptr, text.len);
    buffer_free(&text);
    return holds_key;
}

/* NOLINTNEXTLINE(misc-no-recursion): these views are ours, and shallow. */
static bool mask_all(const struct state *state, json_t *value, bool with_placeholders)
{
    bool holds_key = json_is_string(value) && mask_string(state, value, with_placeholders);
    for (size_t i = 0; i < json_array_size(value); i++)
        holds_key |= mask_all(state, json_array_get(value, i), with_placeholders);
    for (void *each = json_object_iter(value); each; each = json_object_iter_next(value, each))
        holds_key |= mask_all(state, json_object_iter_value(each), with_placeholders);
    return holds_key;
}

static void warn_of_key(json_t *view)
{
    json_t *warnings = json_object_get(view, "warnings");
    if (!slice_equal(slice_of_json(json_array_get(warnings, 0)), SLICE(HOLDS_KEY)))
        json_array_insert_new(warnings, 0, json_string(HOLDS_KEY));
}

json_t *view_item(const struct control *control, const struct item_record *record)
{
    const char *id = record->id.text;
    const struct item *open = inbox_find(control, id);
    const struct sandbox *sandbox = state_sandbox_by_id(&control->state, record->sandbox_id);
    json_t *summary = inbox_read_part(control, id, PART_SUMMARY);
    if (record->is_edited) {
        json_object_del(summary, "mail");
        json_object_update_new(summary, inbox_read_part(control, id, PART_EDITED_BRIEF));
    }
    json_object_del(summary, "subject");
    json_object_del(summary, "scope");
    if (mask_all(&control->state, summary, true))
        warn_of_key(summary);
    json_t *view = json_pack(
        "{ss ss ss ss? so so so so ss? sb so? so}", "id", id, "kind", record->is_queued ? "queue" : "ask",
        "state", item_state_name(record->state), "sandbox", sandbox ? sandbox->record.name : NULL, "owner",
        view_owner(sandbox ? sandbox->record.owner : ""), "created", view_time(record->created), "expires",
        view_time(open ? item_expiry(control, open) : 0), "decided", view_time(record->decided), "decided_by",
        record->decided_by[0] ? record->decided_by : NULL, "edited", record->is_edited, "note",
        inbox_read_part(control, id, PART_NOTE), "status",
        record->status ? json_integer(record->status) : json_null());
    if (json_object_update_new(view, summary) == 0)
        return view;
    json_decref(view);
    return NULL;
}

static json_t *view_request(const struct state *state, const struct request *request, struct slice body,
                            bool *holds_key)
{
    json_t *headers = json_pack("[{ss so}]", "name", "Host", "value", view_text(request->authority));
    for (size_t i = 0; i < request->fields.count; i++)
        json_array_append_new(headers, json_pack("{so so}", "name", view_text(request->fields.items[i].name),
                                                 "value", view_text(request->fields.items[i].value)));
    *holds_key = mask_all(state, headers, true);

    struct buffer content = { .sensitive = true };
    bool is_whole =
        coding_decode(coding_of(request->fields, SLICE("content-encoding")), body, BODY_SHOWN, &content);
    *holds_key |= state_mask_keys(state, NO_OWNER, content.data, content.len);
    minted_mask_in(content.data, content.len);
    json_t *view = json_pack("{so}", "headers", headers);
    inbox_set_body(view, buffer_slice(&content), !is_whole);
    buffer_free(&content);
    return view;
}

typedef bool text_writer(const struct request *request, struct slice body, size_t limit, struct buffer *text);

static json_t *view_written(const struct state *state, text_writer *write, const struct request *request,
                            struct slice body)
{
    struct buffer text = { .cap = SIZE_MAX, .sensitive = true };
    bool ok =
        state->policy && write(request, body, state->policy->settings.max_inspect, &text) && !text.failed;
    state_mask_keys(state, NO_OWNER, text.data, text.len);
    json_t *view = ok ? view_text(buffer_slice(&text)) : json_null();
    buffer_free(&text);
    return view;
}

void view_item_whole(const struct control *control, const struct item_record *record,
                     struct slice packed_request, json_t *view)
{
    const struct state *state = &control->state;
    struct slice body;
    struct request *request = packed_request_read(packed_request, &body);
    bool holds_key = false, can_edit = request && record->is_queued && record->state == ITEM_WAITING;
    json_t *mail_text = request ? view_written(state, brief_mail_text, request, body) : NULL;
    mask_all(state, mail_text, true);
    json_object_update_new(view,
                           json_pack("{so? so? so? so?}", "request",
                                     request ? view_request(state, request, body, &holds_key) : NULL,
                                     "mail_text", mail_text, "editable",
                                     can_edit ? view_written(state, brief_editable, request, body) : NULL,
                                     "response", inbox_read_part(control, record->id.text, PART_RESPONSE)));
    if (holds_key)
        warn_of_key(view);
    free(request);
}

json_t *view_grant(const struct state *state, const struct grant *grant)
{
    const char *scope = grant->scope.text;
    bool is_rule = !strchr(scope, ' ');
    return json_pack("{so ss ss? ss? ss so so so ss}", "id", json_sprintf("%" PRIu64, grant->id), "sandbox",
                     state_sandbox_by_id(state, grant->sandbox_id)->record.name, "rule",
                     is_rule ? scope : NULL, "target", is_rule ? NULL : scope, "effect",
                     effect_name(grant->effect), "created", view_time(grant->created), "expires",
                     view_time(grant->expires), "uses_left",
                     grant->uses_left == USES_UNCOUNTED ? json_null() : json_integer(grant->uses_left),
                     "granted_by", grant->granted_by);
}
