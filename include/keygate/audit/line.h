/*
 * An audit line before it is chained: a JSON object with no closing brace, then a line end. Such lines pile
 * up in a buffer until audit_write() takes them. A field with no value is left out.
 */
#pragma once

#include "keygate/base/buffer.h"

void audit_line_begin(struct buffer *lines, const char *time, const char *event);
void audit_line_slice(struct buffer *lines, const char *name, struct slice value);
void audit_line_text(struct buffer *lines, const char *name, const char *value);
void audit_line_number(struct buffer *lines, const char *name, uint64_t value);
/* Left out unless true. */
void audit_line_flag(struct buffer *lines, const char *name, bool value);
/* Adds item number `index` of an array. Items follow one another directly. */
void audit_line_item(struct buffer *lines, const char *name, size_t index, struct slice value);
void audit_line_number_item(struct buffer *lines, const char *name, size_t index, uint64_t value);
void audit_line_end(struct buffer *lines);
