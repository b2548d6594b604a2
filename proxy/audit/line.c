#include "keygate/audit/line.h"

#include "keygate/base/encoding.h"

static void write_name(struct buffer *lines, const char *name)
{
    buffer_add(lines, SLICE(",\""));
    buffer_add_text(lines, name);
    buffer_add(lines, SLICE("\":"));
}

void audit_line_begin(struct buffer *lines, const char *time, const char *event)
{
    buffer_add(lines, SLICE("{\"time\":\""));
    buffer_add_text(lines, time);
    buffer_add_byte(lines, '"');
    audit_line_text(lines, "event", event);
}

void audit_line_slice(struct buffer *lines, const char *name, struct slice value)
{
    if (value.len == 0)
        return;
    write_name(lines, name);
    json_quote(value, lines);
}

void audit_line_text(struct buffer *lines, const char *name, const char *value)
{
    audit_line_slice(lines, name, slice_of(value));
}

void audit_line_number(struct buffer *lines, const char *name, uint64_t value)
{
    write_name(lines, name);
    buffer_add_number(lines, value);
}

void audit_line_flag(struct buffer *lines, const char *name, bool value)
{
    if (!value)
        return;
    write_name(lines, name);
    buffer_add(lines, SLICE("true"));
}

static void begin_item(struct buffer *lines, const char *name, size_t index)
{
    if (index == 0)
        write_name(lines, name);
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
