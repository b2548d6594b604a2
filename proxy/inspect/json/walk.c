/* Moving about in a JSON text that has been checked. */
#include "keygate/inspect/json.h"

#include "scalar.h"

#include <stdlib.h>

/* Jumps are kept by where they start, and one that collides gives way. Small documents do without. */
enum { JUMPS = 1 << 16, JUMP_MIN = 64, EFFORT_WITHOUT_JUMPS = 256 * 1024 };

struct json_jump {
    const char *from;
    size_t len;
};

void json_memo_clear(struct json_memo *memo)
{
    free(memo->jumps);
    memo->jumps = NULL;
}

static struct json_jump *jump_for(struct json_memo *memo, const char *from)
{
    if (memo && !memo->jumps && memo->effort > EFFORT_WITHOUT_JUMPS)
        memo->jumps = calloc(JUMPS, sizeof *memo->jumps);
    return memo && memo->jumps ? &memo->jumps[((uintptr_t)from * 0x9e3779b97f4a7c15U >> 32) % JUMPS] : NULL;
}

static bool separates(char c)
{
    return (unsigned char)c <= ' ' || c == ',' || c == ':';
}

/* Of the string that `text` starts with, quotes included. It is searched many bytes at a time, up to each
 * quote. */
static size_t string_length(struct slice text, uint64_t *effort)
{
    enum { BYTES_AT_ONCE = 32, EACH_QUOTE = 4 };
    size_t end = 0;
    for (size_t backslashes = 1; backslashes % 2 == 1 && end + 1 < text.len;
         *effort += EACH_QUOTE + backslashes) {
        const char *quote = memchr(text.ptr + end + 1, '"', text.len - end - 1);
        end = quote ? (size_t)(quote - text.ptr) : text.len;
        for (backslashes = 0; text.ptr[end - backslashes - 1] == '\\';)
            backslashes++;
    }
    *effort += end / BYTES_AT_ONCE;
    return end + 1;
}

static size_t value_length(struct slice text, uint64_t *effort)
{
    size_t len = 0;
    for (unsigned depth = 0; len < text.len && (depth > 0 || !separates(text.ptr[len])); ++*effort) {
        char c = text.ptr[len];
        depth += c == '{' || c == '[';
        depth -= c == '}' || c == ']';
        len += c == '"' ? string_length(slice_from(text, len), effort) : 1;
    }
    return len;
}

static struct slice take_value(struct json_cursor *cursor)
{
    enum { EACH_VALUE = 8 };
    struct slice *rest = &cursor->rest;
    uint64_t effort = EACH_VALUE;
    for (; rest->len > 0 && separates(rest->ptr[0]); effort++)
        *rest = slice_from(*rest, 1);
    struct json_jump *jump = jump_for(cursor->memo, rest->ptr);
    struct slice value =
        slice_head(*rest, jump && jump->from == rest->ptr ? jump->len : value_length(*rest, &effort));
    if (jump && value.len >= JUMP_MIN)
        *jump = (struct json_jump){ value.ptr, value.len };
    if (cursor->memo)
        cursor->memo->effort += effort;
    *rest = slice_from(*rest, value.len);
    return value;
}

static struct slice inside_of(struct slice value)
{
    return slice_head(slice_from(value, 1), value.len - 2);
}

struct json_cursor json_enter(struct slice value)
{
    bool is_object = json_opens_with(value, '{');
    return (struct json_cursor){ .rest =
                                     is_object || json_opens_with(value, '[') ? inside_of(value) : SLICE(""),
                                 .has_keys = is_object };
}

struct json_cursor json_enter_batch(struct slice value)
{
    return json_opens_with(value, '[') ? json_enter(value) : (struct json_cursor){ .rest = value };
}

bool json_next(struct json_cursor *cursor, struct slice *value)
{
    if (cursor->has_keys)
        cursor->key = inside_of(take_value(cursor));
    *value = take_value(cursor);
    return value->len > 0;
}

static bool search(struct json_cursor cursor, struct slice name, struct slice *value)
{
    *value = SLICE("");
    for (struct slice each; cursor.has_keys && json_next(&cursor, &each);) {
        bool is_equal;
        if (!json_key_resembles(cursor.key, name, &is_equal))
            continue;
        if (!is_equal || value->len > 0)
            return false;
        *value = each;
    }
    return true;
}

bool json_member(struct slice object, struct slice name, struct slice *value)
{
    return search(json_enter(object), name, value);
}

bool json_step(struct slice holder, struct slice step, struct json_memo *memo, struct slice *value)
{
    struct json_cursor cursor = json_enter(holder);
    uint64_t index;
    cursor.memo = memo;
    if (json_opens_with(holder, '[') && slice_to_number(step, UINT64_MAX, &index)) {
        while (json_next(&cursor, value) && index > 0)
            index--;
        return true;
    }
    if (!slice_has(step, '~'))
        return search(cursor, step, value);
    struct buffer name = { 0 };
    json_pointer_unescape(step, &name);
    bool ok = search(cursor, buffer_slice(&name), value) && !name.failed;
    buffer_free(&name);
    return ok;
}

bool json_pointer_is_valid(struct slice pointer)
{
    if (!slice_starts_with(pointer, SLICE("/")))
        return false;
    for (struct slice before; slice_take_until(&pointer, '~', &before);) {
        if (pointer.len == 0 || !ascii_is_one_of(pointer.ptr[0], "01"))
            return false;
    }
    return true;
}

struct slice json_pointer_take(struct slice *pointer)
{
    struct slice later = slice_from(*pointer, 1), step = slice_head(later, slice_find(later, SLICE("/")));
    *pointer = slice_from(later, step.len);
    return step;
}

void json_pointer_unescape(struct slice step, struct buffer *out)
{
    for (struct slice byte; step.len > 0;) {
        if (slice_skip(&step, SLICE("~0")))
            buffer_add_byte(out, '~');
        else if (slice_skip(&step, SLICE("~1")))
            buffer_add_byte(out, '/');
        else if (slice_take(&step, 1, &byte))
            buffer_add(out, byte);
    }
}

bool json_find(struct slice document, struct slice pointer, struct json_found *found)
{
    *found = (struct json_found){ 0 };
    bool ok = json_check(document, &found->value);
    while (ok && pointer.len > 0) {
        struct slice holder = found->value;
        found->holder = json_opens_with(holder, '{') ? holder : SLICE("");
        ok = json_step(holder, json_pointer_take(&pointer), NULL, &found->value);
    }
    return ok;
}
