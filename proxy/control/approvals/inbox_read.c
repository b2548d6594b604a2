/* Reading an item back, and what its own sandbox may learn of it. */
#include "inbox_internal.h"

#include "keygate/base/encoding.h"

/* NULL if the item has no such part. If it cannot be read, `*is_whole` is cleared too. */
static json_t *read_part(const struct control *control, const char *id, enum item_part part, bool *is_whole)
{
    struct buffer text = { 0 };
    struct error error;
    bool ok = store_get_part(control->store, id, part, &text, &error);
    json_t *value = !ok || text.len == 0 ? NULL
                    : part == PART_NOTE  ? json_stringn(buffer_slice(&text).ptr, text.len)
                                         : view_parse(buffer_slice(&text), JSON_ALLOW_NUL, NULL);
    *is_whole &= ok && (value || text.len == 0);
    buffer_free(&text);
    return value;
}

json_t *inbox_read_part(const struct control *control, const char *id, enum item_part part)
{
    return read_part(control, id, part, &(bool){ true });
}

void inbox_set_body(json_t *object, struct slice body, bool is_cut)
{
    struct buffer encoded = { .cap = SIZE_MAX };
    bool is_plain = is_text(&body, is_cut);
    if (!is_plain) {
        base64_encode(body, &encoded);
        body = buffer_slice(&encoded);
    }
    json_object_update_new(object, json_pack("{ss% ss sb}", "body", body.len ? body.ptr : "", body.len,
                                             "body_encoding", is_plain ? "text" : "base64", "body_cut",
                                             is_cut || encoded.failed));
    buffer_free(&encoded);
}

#define UNREADABLE_STORE REFUSE(STORE_UNAVAILABLE, "the store cannot be read")

static struct refusal look_up(struct control *control, struct control_task *control_task)
{
    struct item_record record;
    struct error error;
    const char *id = control_task->id.text;
    bool is_whole = store_get_item(control->store, id, &record, &error);
    if (!is_whole)
        return UNREADABLE_STORE;
    if (!record.id.text[0] || record.sandbox_id != control_task->sandbox->record.id)
        return NO_SUCH_ITEM;
    json_t *view = json_pack("{ss ss sb so* so*}", "id", id, "state", item_state_name(record.state), "edited",
                             record.is_edited, "note", read_part(control, id, PART_NOTE, &is_whole),
                             "response", read_part(control, id, PART_RESPONSE, &is_whole));
    view_dump(view, JSON_INDENT(1), &control_task->text);
    buffer_add_byte(&control_task->text, '\n');
    json_decref(view);
    return control_task->text.failed ? OUT_OF_MEMORY : is_whole ? NO_REFUSAL : UNREADABLE_STORE;
}

static void run_look_up(struct control *control, struct control_task *control_task)
{
    load_remove_look_up(&control_task->sandbox->load);
    control_task_finish(
        control_task, control_task->state == CONTROL_TASK_OPEN ? look_up(control, control_task) : NO_REFUSAL);
}

struct control_task *control_task_to_look_up(struct sandbox *sandbox, struct request_id id)
{
    struct control_task *control_task = control_task_new(sizeof *control_task, run_look_up, sandbox);
    if (control_task) {
        control_task->id = id;
        load_add_look_up(&sandbox->load);
    }
    return control_task;
}
