#include "swap_edit.h"

static void write_value(const struct swap_edit *edit, const struct secret *const keys[], struct buffer *out)
{
    struct buffer key = { .sensitive = true }, framed = { .sensitive = true };
    secret_append_to(keys[edit->use], &key);
    frame_write(&edit->frame, buffer_slice(&key), &framed);
    escaping_encode(edit->escaping, buffer_slice(&framed), out);
    out->failed |= key.failed || framed.failed;
    buffer_free(&key);
    buffer_free(&framed);
}

static bool lies_in(struct slice span, struct slice text)
{
    return (uintptr_t)span.ptr >= (uintptr_t)text.ptr &&
           (uintptr_t)span.ptr <= (uintptr_t)text.ptr + text.len;
}

/* Appends `original` with those edits of one part made that lie in it. False if there are none. */
static bool write_edited(const struct swap *swap, const struct secret *const keys[], enum edited_part part,
                         struct slice original, struct buffer *out)
{
    bool edited = false, needs_question_mark = part == EDIT_TARGET && !slice_has(original, '?');
    struct slice whole = original;
    for (const struct swap_edit *edit = swap->edits; edit; edit = edit->next) {
        if (edit->part != part || !lies_in(edit->span, whole))
            continue;
        struct slice before, replaced, lead = edit->lead;
        if (!slice_take(&original, (size_t)(edit->span.ptr - original.ptr), &before) ||
            !slice_take(&original, edit->span.len, &replaced)) {
            out->failed = true; /* two places overlap */
            break;
        }
        buffer_add(out, before);
        if (needs_question_mark && slice_skip(&lead, SLICE("&"))) {
            buffer_add_byte(out, '?');
            needs_question_mark = false;
        }
        buffer_add(out, lead);
        write_value(edit, keys, out);
        buffer_add(out, edit->tail);
        edited = true;
    }
    if (edited)
        buffer_add(out, original);
    return edited;
}

static void edit_head(const struct swap *swap, const struct secret *const keys[],
                      const struct request *request, struct swapped *swapped)
{
    /* The text moves as it grows, so new values get their lengths first and their addresses last. */
    struct slice *changed[COUNT_OF(swapped->fields) + 1];
    size_t count = 0;
    if (write_edited(swap, keys, EDIT_TARGET, request->target, &swapped->text)) {
        swapped->request.target.len = swapped->text.len;
        changed[count++] = &swapped->request.target;
    }
    struct fields *fields = &swapped->request.fields;
    for (size_t i = 0, before = swapped->text.len; i < fields->count; i++, before = swapped->text.len) {
        if (!write_edited(swap, keys, EDIT_FIELD, fields->items[i].value, &swapped->text))
            continue;
        fields->items[i].value.len = swapped->text.len - before;
        changed[count++] = &fields->items[i].value;
    }
    for (const struct swap_edit *edit = swap->edits; edit; edit = edit->next) {
        if (edit->part != EDIT_NEW_FIELD)
            continue;
        size_t before = swapped->text.len;
        write_value(edit, keys, &swapped->text);
        fields->items[fields->count] = (struct field){ edit->lead, { .len = swapped->text.len - before } };
        changed[count++] = &fields->items[fields->count++].value;
    }

    struct slice rest = buffer_slice(&swapped->text);
    for (size_t i = 0; i < count; i++)
        swapped->text.failed |= !slice_take(&rest, changed[i]->len, changed[i]);
}

void swapped_start(struct swapped *swapped, const struct request *request)
{
    swapped->text = (struct buffer){ .sensitive = true };
    swapped->request = *request;
    swapped->request.fields.items = swapped->fields;
    for (size_t i = 0; i < request->fields.count; i++)
        swapped->fields[i] = request->fields.items[i];
}

bool swap_apply_to_body(const struct swap *swap, const struct secret *const keys[], struct buffer *body)
{
    struct buffer edited = { .sensitive = true, .cap = body->len + BUFFER_DEFAULT_CAP };
    if (write_edited(swap, keys, EDIT_BODY, buffer_slice(body), &edited)) {
        buffer_free(body);
        *body = edited;
    }
    return !edited.failed;
}

static bool edits(const struct swap *swap, enum edited_part part)
{
    const struct swap_edit *edit = swap->edits;
    while (edit && edit->part != part)
        edit = edit->next;
    return edit != NULL;
}

void swap_list_keys_in_target(const struct swap *swap, struct buffer *names)
{
    for (const struct swap_edit *edit = swap->edits; edit; edit = edit->next) {
        if (edit->part != EDIT_TARGET)
            continue;
        buffer_add_text(names, swap->credentials[edit->use]);
        buffer_add_byte(names, '\0');
    }
}

bool swap_apply(const struct swap *swap, const struct secret *const keys[], const struct request *request,
                struct buffer *body, struct swapped *swapped)
{
    swapped_start(swapped, request);
    edit_head(swap, keys, request, swapped);
    swapped->request.keyed_text = buffer_slice(&swapped->text);
    if (!edits(swap, EDIT_BODY))
        return !swapped->text.failed;

    bool is_applied = swap_apply_to_body(swap, keys, body);
    swapped->request.length = (int64_t)body->len;
    swapped->request.declares_length = swapped->request.body_is_keyed = true;
    return is_applied && !swapped->text.failed;
}
