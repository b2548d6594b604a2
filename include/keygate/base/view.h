/* Between jansson's values and ours. */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/base/units.h"

#include <jansson.h>

/* jansson 2.13 lacks these. Use view_get() and view_set(). */
#pragma GCC poison json_object_getn json_object_setn json_object_setn_new json_object_setn_nocheck
#pragma GCC poison json_object_setn_new_nocheck json_object_deln json_object_iter_key_len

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

/* An object's member, or NULL. It compares each key in turn, and so needs no memory. */
json_t *view_get(const json_t *object, struct slice key);
/* Sets a member, and takes over the reference to `value`. It fails for a key that has a NUL or is not UTF-8.
 */
bool view_set(json_t *object, struct slice key, json_t *value);
/* As view_set(), for an object that is never written as JSON: the key need not be UTF-8. */
bool view_set_raw(json_t *object, struct slice key, json_t *value);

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
