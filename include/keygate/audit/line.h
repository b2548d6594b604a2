/*
 * An audit line before it is chained: a JSON object with no closing brace, then a line end. Such lines pile
 * up in a buffer until audit_write() takes them. A field with no value is left out.
 */
#pragma once

#include "keygate/base/buffer.h"

/* Starts a line. */
void audit_line_begin(struct buffer *lines, const char *time, const char *event);
/* Adds a string member whose value is not empty. */
void audit_line_string(struct buffer *lines, struct slice name, struct slice value);

/* Adds a string member. It is inline so that the compiler counts the name's length. */
static inline void audit_line_slice(struct buffer *lines, const char *name, struct slice value)
{
    if (value.len > 0)
        audit_line_string(lines, slice_of(name), value);
}

/* Adds a string member from a C string, which may be NULL. */
static inline void audit_line_text(struct buffer *lines, const char *name, const char *value)
{
    audit_line_slice(lines, name, slice_of(value));
}

/* Adds a number member. */
void audit_line_number(struct buffer *lines, const char *name, uint64_t value);
/* Adds a number of dollars, from an amount of UNIT_MONEY. */
void audit_line_money(struct buffer *lines, const char *name, uint64_t amount);
/* Adds a member that is `true`, or nothing. */
void audit_line_flag(struct buffer *lines, const char *name, bool value);
/* Adds item number `index` of an array. Items follow one another directly. */
void audit_line_item(struct buffer *lines, const char *name, size_t index, struct slice value);
/* As audit_line_item(), for an array of numbers. */
void audit_line_number_item(struct buffer *lines, const char *name, size_t index, uint64_t value);
/* Ends the line. */
void audit_line_end(struct buffer *lines);
