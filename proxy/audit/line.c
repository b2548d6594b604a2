#include "keygate/audit/line.h"

#include "keygate/base/budget.h"
#include "keygate/base/encoding.h"

/* Writes `,"NAME":`, and gives room for `more` bytes after it, which count as written. NULL if there is none.
 */
static char *write_name(struct buffer *lines, struct slice name, size_t more)
{
    char *room = buffer_reserve(lines, name.len + 4 + more);
    if (!room)
        return NULL;
    room[0] = ',';
    room[1] = '"';
    memcpy(room + 2, name.ptr, name.len);
    room[name.len + 2] = '"';
    room[name.len + 3] = ':';
    buffer_commit(lines, name.len + 4 + more);
    return room + name.len + 4;
}

void audit_line_begin(struct buffer *lines, const char *time, const char *event)
{
    buffer_add(lines, SLICE("{\"time\":\""));
    buffer_add_text(lines, time);
    buffer_add_byte(lines, '"');
    audit_line_text(lines, "event", event);
}

void audit_line_string(struct buffer *lines, struct slice name, struct slice value)
{
    if (!slice_is_quotable(value)) {
        write_name(lines, name, 0);
        json_quote(value, lines);
        return;
    }
    char *room = write_name(lines, name, value.len + 2);
    if (!room)
        return;
    room[0] = room[value.len + 1] = '"';
    memcpy(room + 1, value.ptr, value.len);
}

void audit_line_number(struct buffer *lines, const char *name, uint64_t value)
{
    write_name(lines, slice_of(name), 0);
    buffer_add_number(lines, value);
}

void audit_line_money(struct buffer *lines, const char *name, uint64_t amount)
{
    write_name(lines, slice_of(name), 0);
    amount_write(UNIT_MONEY, amount, lines);
}

void audit_line_flag(struct buffer *lines, const char *name, bool value)
{
    if (!value)
        return;
    write_name(lines, slice_of(name), 0);
    buffer_add(lines, SLICE("true"));
}

static void begin_item(struct buffer *lines, const char *name, size_t index)
{
    if (index == 0)
        write_name(lines, slice_of(name), 0);
    else if (!lines->failed)
        buffer_truncate(lines, lines->len - 1); /* the closing bracket */
    buffer_add_byte(lines, index == 0 ? '[' : ',');
}

void audit_line_item(struct buffer *lines, const char *name, size_t index, struct slice value)
{
    begin_item(lines, name, index);
    json_quote(value, lines);
    buffer_add_byte(lines, ']');
}

void audit_line_number_item(struct buffer *lines, const char *name, size_t index, uint64_t value)
{
    begin_item(lines, name, index);
    buffer_add_number(lines, value);
    buffer_add_byte(lines, ']');
}

void audit_line_end(struct buffer *lines)
{
    buffer_add_byte(lines, '\n');
}
