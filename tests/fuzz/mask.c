/* One byte that says how to split the rest, which is a response's body. */
#include "fuzz.h"

#include "keygate/inspect/json_mask.h"
#include "keygate/inspect/json_pick.h"

static struct slice masked(struct slice text, struct cutter cutter)
{
    struct buffer *out = scratch();
    struct json_mask mask = { .names = SLICE("pin\nlink?sig\n") };
    while (text.len > 0) {
        struct slice piece = cut(&cutter, &text);
        if (piece.len == 0)
            continue;
        char *room = buffer_reserve(out, piece.len);
        HOLDS(room);
        json_mask_pass(&mask, memcpy(room, piece.ptr, piece.len), piece.len);
        buffer_commit(out, piece.len);
    }
    return buffer_slice(out);
}

static bool is_asterisk(char c)
{
    return c == '*';
}

/* NOLINTNEXTLINE(misc-no-recursion): json_check() has bounded the depth */
static void check_hidden(json_t *value, bool is_masked)
{
    const char *key;
    json_t *each;
    json_object_foreach(value, key, each)
        check_hidden(each, is_masked || strcmp(key, "pin") == 0);
    for (size_t i = 0; i < json_array_size(value); i++)
        check_hidden(json_array_get(value, i), is_masked);
    if (is_masked && json_is_string(value))
        HOLDS(slice_all(slice_of(json_string_value(value)), is_asterisk));
    if (is_masked && json_is_number(value))
        HOLDS(json_is_integer(value) && json_integer_value(value) == 0);
}

struct collector {
    struct json_picker picker;
    struct buffer *picked;
};

static void collect(struct json_picker *picker, struct slice text)
{
    struct buffer *out = CONTAINER_OF(picker, struct collector, picker)->picked;
    buffer_add(out, text);
    buffer_add_byte(out, '"');
}

static struct slice picked(struct slice text, struct cutter cutter)
{
    struct collector collector = { { .paths = SLICE("\n/data/id\n"), .pick = collect }, scratch() };
    while (text.len > 0)
        json_picker_pass(&collector.picker, cut(&cutter, &text));
    return buffer_slice(collector.picked);
}

void fuzz_mask(struct slice input)
{
    struct cutter cutter = take_cutter(&input);
    struct slice whole = masked(input, (struct cutter){ 0 }), root;
    SAME(masked(input, cutter), whole);
    SAME(picked(input, cutter), picked(input, (struct cutter){ 0 }));
    HOLDS(whole.len == input.len);
    if (!contains(input, SLICE("pin")) && !contains(input, SLICE("sig")) && !contains(input, SLICE("\\u")))
        SAME(whole, input);
    if (!json_check(input, &root))
        return;
    HOLDS(json_check(whole, &root));
    json_t *value = json_loadb(whole.ptr, whole.len, 0, NULL);
    check_hidden(value, false);
    json_decref(value);
}
