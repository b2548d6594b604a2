/*
 * An audit line before it is chained: a JSON object with no closing brace, then a line end. Drafts pile up in
 * a buffer until audit_write() takes them. A field with no value is left out.
 */
#pragma once

#include "keygate/base/buffer.h"

void draft_begin(struct buffer *drafts, const char *time, const char *event);
void draft_slice(struct buffer *drafts, const char *name, struct slice value);
void draft_text(struct buffer *drafts, const char *name, const char *value);
void draft_number(struct buffer *drafts, const char *name, uint64_t value);
/* Left out unless true. */
void draft_flag(struct buffer *drafts, const char *name, bool value);
/* Adds item number `index` of an array. Items follow one another directly. */
void draft_item(struct buffer *drafts, const char *name, size_t index, struct slice value);
void draft_number_item(struct buffer *drafts, const char *name, size_t index, uint64_t value);
void draft_end(struct buffer *drafts);
