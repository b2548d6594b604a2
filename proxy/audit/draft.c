#include "keygate/audit/draft.h"

#include "keygate/base/encoding.h"

static void write_name(struct buffer *drafts, const char *name)
{
    buffer_add(drafts, SLICE(",\""));
    buffer_add_text(drafts, name);
    buffer_add(drafts, SLICE("\":"));
}

void draft_begin(struct buffer *drafts, const char *time, const char *event)
{
    buffer_add(drafts, SLICE("{\"time\":\""));
    buffer_add_text(drafts, time);
    buffer_add_byte(drafts, '"');
    draft_text(drafts, "event", event);
}

void draft_slice(struct buffer *drafts, const char *name, struct slice value)
{
    if (value.len == 0)
        return;
    write_name(drafts, name);
    json_quote(value, drafts);
}

void draft_text(struct buffer *drafts, const char *name, const char *value)
{
    draft_slice(drafts, name, slice_of(value));
}

void draft_number(struct buffer *drafts, const char *name, uint64_t value)
{
    write_name(drafts, name);
    buffer_add_number(drafts, value);
}

void draft_flag(struct buffer *drafts, const char *name, bool value)
{
    if (!value)
        return;
    write_name(drafts, name);
    buffer_add(drafts, SLICE("true"));
}

static void begin_item(struct buffer *drafts, const char *name, size_t index)
{
    if (index == 0)
        write_name(drafts, name);
    else if (!drafts->failed)
        buffer_truncate(drafts, drafts->len - 1); /* the closing bracket */
    buffer_add_byte(drafts, index == 0 ? '[' : ',');
}

void draft_item(struct buffer *drafts, const char *name, size_t index, struct slice value)
{
    begin_item(drafts, name, index);
    json_quote(value, drafts);
    buffer_add_byte(drafts, ']');
}

void draft_number_item(struct buffer *drafts, const char *name, size_t index, uint64_t value)
{
    begin_item(drafts, name, index);
    buffer_add_number(drafts, value);
    buffer_add_byte(drafts, ']');
}

void draft_end(struct buffer *drafts)
{
    buffer_add_byte(drafts, '\n');
}
