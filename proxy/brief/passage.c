#include "passage.h"

#include "keygate/inspect/text.h"
#include "keygate/keys/identity.h"

/* An item is not begun in less room than this, and a label is not longer. */
enum { ITEM_MIN = 120 };

bool write_excerpt(struct slice text, size_t most, struct buffer *out)
{
    /* It looks past the cut, so that a placeholder across it is still known for one. */
    struct slice seen = slice_head(text, most + MINTED_LEN);
    struct buffer clean = { 0 };
    text_write_utf8(seen, &clean);
    if (clean.data)
        minted_mask_in(clean.data, clean.len);
    size_t kept = text_head(buffer_slice(&clean), most).len;
    buffer_add(out, slice_head(buffer_slice(&clean), kept));
    size_t left_out = clean.len - kept + text.len - seen.len;
    if (left_out > 0)
        buffer_printf(out, "… (%zu more byte%s)", left_out, left_out == 1 ? "" : "s");
    out->failed |= clean.failed;
    buffer_free(&clean);
    return left_out == 0;
}

/* Returns the room for an item of this length, or 0 if it is left out. */
static size_t begin_item(struct passage *passage, size_t len)
{
    size_t room = passage->room - size_min(passage->room, passage->text.len);
    if (passage->items_left_out > 0 || room == 0 || room < size_min(len, ITEM_MIN)) {
        passage->items_left_out++;
        passage->is_cut = true;
        return 0;
    }
    buffer_add_text(&passage->text, passage->items++ > 0 ? passage->separator : "");
    return room;
}

void passage_add(struct passage *passage, struct slice item, size_t most)
{
    size_t room = begin_item(passage, item.len);
    if (room > 0)
        passage->is_cut |= !write_excerpt(item, size_min(most, room), &passage->text);
}

void passage_add_labelled(struct passage *passage, struct slice label, struct slice value, size_t most)
{
    size_t room = begin_item(passage, label.len + value.len);
    if (room == 0)
        return;
    struct buffer item = { 0 };
    passage->is_cut |= !write_excerpt(label, ITEM_MIN, &item);
    buffer_add_text(&item, ": ");
    passage->is_cut |= !write_excerpt(value, size_min(most, room), &item);
    text_write_lines(buffer_slice(&item), SLICE("\n "), &passage->text);
    passage->text.failed |= item.failed;
    buffer_free(&item);
}

struct slice passage_finish(struct passage *passage)
{
    if (passage->items_left_out > 0)
        buffer_printf(&passage->text, "%sand %zu more", passage->separator, passage->items_left_out);
    passage->items_left_out = 0;
    return buffer_slice(&passage->text);
}

void passage_end_early(struct passage *passage, const char *what)
{
    bool is_empty = passage_finish(passage).len == 0;
    buffer_printf(&passage->text, "%s… (and %s, not read)", is_empty ? "" : passage->separator, what);
    passage->is_cut = true;
}
