#include "keygate/base/view.h"

#include "keygate/base/encoding.h"
#include "keygate/base/shortage.h"

#include <stdlib.h>

json_t *view_text(struct slice text)
{
    struct buffer valid = { .cap = SIZE_MAX };
    while (text.len > 0) {
        uint32_t c = 0xfffd;
        if (!utf8_take(&text, &c))
            text = slice_from(text, 1);
        utf8_encode(c, &valid);
    }
    json_t *string = valid.failed ? NULL : json_stringn(buffer_slice(&valid).ptr, valid.len);
    buffer_free(&valid);
    return string;
}

/*
 * If jansson cannot grow its lexer's buffer for a closing quote, it runs off the end of that buffer. So the
 * first allocation to fail in a parse gets a spare block, and the input, which is fed a byte at a time, ends
 * there.
 */
static _Thread_local struct parse {
    struct slice rest;
    void *spare;
    size_t spare_size;
    bool is_short; /* of memory */
} parse;

void *view_allocate(size_t size)
{
    void *memory = noting_malloc(size);
    if (!memory)
        parse.is_short = true;
    if (!memory && size <= parse.spare_size) {
        memory = parse.spare;
        parse.spare = NULL;
    }
    return memory;
}

static size_t feed_byte(void *out, size_t room, void *context)
{
    (void)room;
    (void)context;
    if (parse.rest.len == 0 || parse.is_short)
        return 0;
    *(char *)out = parse.rest.ptr[0];
    parse.rest = slice_from(parse.rest, 1);
    return 1;
}

json_t *view_parse(struct slice text, size_t flags, json_error_t *fault)
{
    enum { LEXER_BUFFER_MIN = 16 }; /* it doubles from there */
    size_t spare_size = 2 * (text.len + LEXER_BUFFER_MIN);
    void *spare = noting_malloc(spare_size);
    parse = (struct parse){ text, spare, spare_size, .is_short = !spare };
    json_t *value = json_load_callback(feed_byte, NULL, flags, fault);
    bool was_short = parse.is_short;
    free(parse.spare);
    parse = (struct parse){ 0 };
    if (!was_short)
        return value;
    json_decref(value);
    if (fault)
        *fault = (json_error_t){ .text = "out of memory" };
    return NULL;
}

static int add_to_buffer(const char *bytes, size_t len, void *buffer)
{
    buffer_add(buffer, (struct slice){ bytes, len });
    return 0;
}

void view_dump(const json_t *value, size_t flags, struct buffer *out)
{
    if (json_dump_callback(value, add_to_buffer, out, flags) != 0)
        out->failed = true;
}

/* NULL if the key has a NUL, or without memory. jansson then fails, and frees the value. */
static const char *key_text(struct slice key, struct buffer *room)
{
    if (key.len > 0 && memchr(key.ptr, '\0', key.len))
        return NULL;
    buffer_add(room, key);
    const char *text = buffer_string(room);
    return room->failed ? NULL : text;
}

json_t *view_get(const json_t *object, struct slice key)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        if (slice_equal(slice_of(name), key))
            return value;
    }
    return NULL;
}

static bool set_with(int (*set)(json_t *, const char *, json_t *), json_t *object, struct slice key,
                     json_t *value)
{
    struct buffer room = { 0 };
    bool ok = set(object, key_text(key, &room), value) == 0;
    buffer_free(&room);
    return ok;
}

bool view_set(json_t *object, struct slice key, json_t *value)
{
    return set_with(json_object_set_new, object, key, value);
}

bool view_set_raw(json_t *object, struct slice key, json_t *value)
{
    return set_with(json_object_set_new_nocheck, object, key, value);
}

struct slice slice_of_json(const json_t *string)
{
    return (struct slice){ json_string_value(string), json_string_length(string) };
}

struct slice slice_at(const json_t *object, const char *key)
{
    return slice_of_json(json_object_get(object, key));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool text_is(const json_t *object, const char *key, const char *text)
{
    return slice_equal(slice_at(object, key), slice_of(text));
}

json_t *view_time(millis time)
{
    return time == 0 || time == NEVER ? json_null() : json_string(time_format(expiry_time(time)).text);
}
