/* Between jansson's values and ours. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/units.h"

#include <jansson.h>

/* A JSON string in which bytes that are not UTF-8 become U+FFFD. NULL only without memory. */
json_t *view_text(struct slice text);
/* RFC 3339, or null for 0 and NEVER. */
json_t *view_time(millis time);

/* For json_set_alloc_funcs(). It notes a failure, and keeps one from harming view_parse(). */
MUST_USE void *view_allocate(size_t size);
/* NULL if it is not JSON, or if memory ran out at any point. `fault` may be NULL. */
MUST_USE json_t *view_parse(struct slice text, size_t flags, json_error_t *fault);
/* Appends the value as JSON, with jansson's `flags`. If that fails, so does the buffer. */
void view_dump(const json_t *value, size_t flags, struct buffer *out);

/* The text of a JSON string. For any other value, the pointer is NULL. */
struct slice slice_of_json(const json_t *string);
/* The text of an object's member. If that is missing or no string, the pointer is NULL. */
struct slice slice_at(const json_t *object, const char *key);

/* The text of an object's member, or "". */
const char *text_at(const json_t *object, const char *key);
/* The integer in an object's member, or 0. */
long long number_at(const json_t *object, const char *key);
/* Whether an object's member is `true`. */
bool flag_at(const json_t *object, const char *key);
/* Whether an object's member has this text. One that is missing or no string counts as empty. */
bool text_is(const json_t *object, const char *key, const char *text);
