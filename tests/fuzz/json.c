/* A byte that cuts, a line with a pointer or a field's name, then a body: read as JSON, a form and MCP. */
#include "json.h"

#include "keygate/base/vectors.h"
#include "keygate/inspect/fields.h"
#include "keygate/inspect/json.h"

#include <stdlib.h>

enum { AS_JANSSON = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL };

static struct slice meaning_of(struct slice scalar)
{
    struct buffer *out = scratch();
    json_write_meaning(scalar, out);
    return (struct slice){ buffer_string(out), out->len };
}

static void check_scalar(struct slice value, const json_t *theirs)
{
    struct slice meaning = meaning_of(value);
    if (json_is_string(theirs)) {
        HOLDS(json_opens_with(value, '"'));
        SAME(meaning, ((struct slice){ json_string_value(theirs), json_string_length(theirs) }));
    } else if (json_is_number(theirs)) {
        HOLDS(json_spells_number(meaning) && strtod(meaning.ptr, NULL) == json_number_value(theirs));
        if (!slice_has(meaning, 'e'))
            SAME(meaning_of(meaning), meaning);
    } else {
        SAME(value, slice_of(json_is_null(theirs) ? "null" : json_is_true(theirs) ? "true" : "false"));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static void check_value(struct slice value, const json_t *theirs, struct json_memo *memo)
{
    struct json_cursor cursor = json_enter(value);
    size_t count = 0;
    cursor.memo = memo;
    HOLDS(theirs && json_is_object(theirs) == json_opens_with(value, '{'));
    HOLDS(json_is_array(theirs) == json_opens_with(value, '['));
    for (struct slice item, found; json_next(&cursor, &item); count++) {
        HOLDS(lies_within(item, value));
        if (json_is_array(theirs)) {
            check_value(item, json_array_get(theirs, count), memo);
            continue;
        }
        struct buffer *name = scratch();
        json_unescape(cursor.key, name);
        if (!json_member(value, buffer_slice(name), &found))
            continue; /* ambiguous; were it wrongly thought not to be, the next line would fail for one twin
                       */
        HOLDS(found.ptr == item.ptr && found.len == item.len);
        check_value(item, json_object_get(theirs, buffer_string(name)), memo);
    }
    if (json_is_array(theirs) || json_is_object(theirs))
        HOLDS(json_is_array(theirs) ? count == json_array_size(theirs) : count >= json_object_size(theirs));
    else
        check_scalar(value, theirs);
}

/* What RFC 8259 lets a parser take or leave: a byte order mark, huge numbers, NUL in keys, lone surrogates.
 */
static bool is_janssons_limit(struct slice body, const json_error_t *fault)
{
    return slice_starts_with(body, SLICE("\xef\xbb\xbf")) ||
           json_error_code(fault) == json_error_numeric_overflow ||
           json_error_code(fault) == json_error_null_byte_in_key ||
           contains(slice_of(fault->text), SLICE("invalid Unicode"));
}

static bool may_nest_too_deeply(struct slice body)
{
    size_t openers = 0;
    for (size_t i = 0; i < body.len; i++)
        openers += body.ptr[i] == '[' || body.ptr[i] == '{';
    return openers > JSON_DEPTH_MAX;
}

static void check_against_jansson(struct slice body)
{
    json_error_t fault;
    struct slice root;
    struct json_memo memo = { 0 };
    /* jansson overlooks a raw NUL after a number or a word. */
    json_t *theirs = json_loadb(body.ptr, body.len, AS_JANSSON, &fault);
    if (!json_check(body, &root))
        HOLDS(!theirs || may_nest_too_deeply(body) || slice_has(body, '\0'));
    else if (theirs)
        check_value(root, theirs, &memo);
    else
        HOLDS(is_janssons_limit(body, &fault));
    json_memo_clear(&memo);
    json_decref(theirs);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most JSON_DEPTH_MAX deep */
static void check_node(const struct json_index *index, const struct json_node *node, struct slice value,
                       struct slice name)
{
    struct json_cursor cursor = json_enter(value);
    struct slice item;
    HOLDS(json_node_text(index, node).ptr == value.ptr && json_node_text(index, node).len == value.len);
    JSON_NODE_EACH(each, node) {
        HOLDS(json_next(&cursor, &item));
        check_node(index, each, item, name);
    }
    HOLDS(!json_next(&cursor, &item));
    if (!cursor.has_keys)
        return;
    struct json_name wanted = json_name_of(name);
    const struct json_node *member;
    bool is_clear = json_member(value, name, &item);
    HOLDS(json_node_member(index, node, &wanted, &member, &(uint64_t){ 0 }) == is_clear);
    HOLDS(!json_index_lacks_key(index, &wanted) || (is_clear && !member));
    HOLDS(!is_clear || (member ? json_node_text(index, member).ptr == item.ptr : item.len == 0));
}

/* The index agrees with the plain reader, whichever vectors make it. */
static void check_index(struct slice body, struct slice name)
{
    struct slice root;
    vectors_limit(VECTORS_NONE);
    bool is_json = json_check(body, &root);
    for (enum vectors vectors = VECTORS_NONE; vectors <= VECTORS_256; vectors++) {
        struct json_index index;
        vectors_limit(vectors);
        HOLDS(json_index_build(&index, body, SIZE_MAX) == (is_json ? JSON_INDEXED : JSON_MALFORMED));
        if (is_json)
            check_node(&index, index.nodes, root, name);
        json_index_free(&index);
    }
}

/* Blocks start at a string's first byte. This makes the input a long string's content, at a chosen offset. */
static struct slice as_long_string(struct slice input, size_t offset)
{
    struct buffer *text = scratch();
    buffer_printf(text, "\"%*s", (int)offset, "");
    buffer_add(text, input);
    buffer_printf(text, "\"%64s", "");
    return exact(buffer_slice(text));
}

struct collector {
    struct field_visitor visitor;
    struct buffer *texts;
};

static void collect(struct field_visitor *visitor, const struct field_value *value)
{
    struct buffer *texts = CONTAINER_OF(visitor, struct collector, visitor)->texts;
    if (!value->is_stray && (value->kind == FIELD_TEXT || value->kind == FIELD_NUMBER)) {
        buffer_add(texts, value->text);
        buffer_add_byte(texts, '\n');
    }
}

/* A swap finds a value with json_find(), and a rule with a visit. They must find the same. */
static void check_pointer(struct slice pointer, struct slice body)
{
    struct inspection inspection = specimen_inspect(specimen_of("application/json", body));
    struct collector collector = { { .visit = collect }, scratch() };
    struct json_found found;
    struct slice root;
    if (!inspection_index_json(&inspection, &root).kind && root.len > 0 &&
        !json_field_visit(&inspection, root, pointer, &collector.visitor).kind && !slice_has(pointer, '*') &&
        json_find(body, pointer, &found) && json_opens_with(found.value, '"'))
        HOLDS(slice_starts_with(buffer_slice(collector.texts), meaning_of(found.value)));
    inspection_free(&inspection);
}

static bool visit_form(const char *type, struct slice body, struct slice name, struct buffer *texts)
{
    struct inspection inspection = specimen_inspect(specimen_of(type, body));
    struct collector collector = { { .visit = collect }, texts };
    struct obstacle obstacle = form_field_visit(&inspection, name, &collector.visitor);
    HOLDS(obstacle.kind != OBSTACLE_UNSEEN);
    inspection_free(&inspection);
    return !obstacle.kind;
}

/* Whatever comes before it, a rule sees a field that is plainly there. */
static void check_forms(struct slice name, struct slice body)
{
    static const char form[] = "application/x-www-form-urlencoded";
    struct buffer *longer = scratch(), *texts = scratch();
    visit_form(form, body, name, scratch());
    visit_form("multipart/form-data; boundary=XX", body, name, scratch());
    buffer_add(longer, body);
    buffer_add_text(longer, "&last=seen");
    HOLDS(!visit_form(form, buffer_slice(longer), SLICE("last"), texts) ||
          slice_ends_with(buffer_slice(texts), SLICE("seen\n")));
}

void fuzz_json(struct slice input)
{
    struct cutter cutter = take_cutter(&input);
    struct slice name = slice_head(take_part(&input, SLICE("\n")), 128);
    check_against_jansson(input);
    check_index(input, slice_from(name, 1));
    struct slice string = as_long_string(input, name.len);
    check_against_jansson(string);
    check_index(string, name);
    if (json_pointer_is_valid(name))
        check_pointer(name, input);
    else if (name.len > 0)
        check_forms(name, input);
    check_mcp_request(input);
    check_tool_filter(cutter, input);
}
