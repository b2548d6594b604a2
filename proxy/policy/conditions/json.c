/* json = POINTER in PATTERN, ... */
#include "policy/field_tests.h"

#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"

enum { POINTER_MAX = 512 };

struct json_tests {
    struct field_tests lines; /* first, since other conditions read the data as these */
    bool takes_untyped;
};

static bool is_filter(struct slice step)
{
    struct slice key;
    return slice_skip(&step, SLICE("*[")) && slice_ends_with(step, SLICE("]")) && !slice_has(step, '*') &&
           !slice_has(step, ',') && slice_take_until(&step, '=', &key) && key.len > 0;
}

/* A step such as ** or user_* would be taken for a member's name, and so match nothing. */
static bool has_false_wildcard(struct slice pointer)
{
    while (pointer.len > 0) {
        struct slice step = slice_next(&pointer, '/');
        if (slice_has(step, '*') && step.len > 1 && !is_filter(step))
            return true;
    }
    return false;
}

static void read_json(struct loader *loader, struct slice value, void *field)
{
    struct field_test test;
    if (!field_test_parse(loader, value, &test))
        LOADER_ERROR(loader, "'%.*s' is not a condition: write " FIELD_TEST_FORMS("/field"),
                     SLICE_ARG(value));
    else if (!json_pointer_is_valid(test.field) || test.field.len > POINTER_MAX)
        LOADER_ERROR(loader, "'%.*s' is not a JSON pointer, such as /channel or /to/*/email",
                     SLICE_ARG(test.field));
    else if (has_false_wildcard(test.field))
        LOADER_ERROR(
            loader,
            "in '%.*s', a * must be a whole step, or *[KEY=VALUE] with one plain value; it stands for one level, so "
            "write a line for each depth",
            SLICE_ARG(test.field));
    else
        ARENA_PUSH(loader->arena, (struct field_tests *)field, test);
}

/* Beside mcp_tool, a pointer starts at the call's arguments unless it names /params/ itself. */
static void finish(struct loader *loader, struct rule *rule, void *data)
{
    struct json_tests *json = data;
    struct field_tests *tests = &json->lines;
    if (tests->count == 0 && loader->diagnostics->errors == 0)
        LOADER_ERROR(loader, "'json_untyped' needs a 'json' line");
    if (json->takes_untyped &&
        (rule->body.protocol != PROTOCOL_NONE || rule_condition(rule, &form_condition)))
        LOADER_ERROR(loader, "'json_untyped' cannot go with any condition on the body but 'json'");
    if (rule->body.protocol == PROTOCOL_GIT)
        LOADER_ERROR(loader, "'json' cannot go with 'git_ref': a push is not JSON");
    for (size_t i = 0; rule->body.protocol == PROTOCOL_MCP && i < tests->count; i++) {
        struct slice *pointer = &tests->items[i].field;
        if (!slice_starts_with(*pointer, SLICE("/params/")))
            *pointer = loader_printf(loader, "/params/arguments%.*s", SLICE_ARG(*pointer));
    }
}

/* It asks nothing of the head, and can judge an MCP call that is only supposed. */
static struct match match(const void *data, const struct rule *rule, const struct subject *subject)
{
    (void)data;
    (void)rule;
    (void)subject;
    return MATCHES;
}

static struct match conclude(const void *data, const struct rule *rule, const struct facts *facts,
                             bool is_wide)
{
    struct inspection *body = facts->body;
    if (rule->body.protocol == PROTOCOL_MCP)
        return MATCHES; /* mcp_tool has judged each call by these lines */
    if (rule_condition(rule, &form_condition) && media_of(body->request->fields) != MEDIA_JSON)
        return MATCHES; /* a rule with both goes by the body's type */
    struct slice root;
    const struct json_tests *json = data;
    struct obstacle obstacle =
        json->takes_untyped ? inspection_index_untyped_json(body, &root) : inspection_index_json(body, &root);
    if (obstacle.kind)
        return match_obstructed(obstacle);
    return field_tests_match_body(&json->lines, is_wide, body, &root, facts->values);
}

static void describe(const void *data, struct buffer *out)
{
    const struct json_tests *json = data;
    buffer_add_text(out, json->takes_untyped ? "untyped\n" : "");
    field_tests_describe(&json->lines, out);
}

static const struct key keys[] = {
    { "json", KEY_LINES, read_json, 0, "any",
      "A condition on a field of a JSON body: `POINTER in A, B`, `POINTER not in A, B`, `POINTER <= 100` (or `<`, `>`, `>=`), `POINTER present` "
      "or `POINTER absent`. With `POINTER?` the field may be missing. `keys` or `lines` before `in` checks "
      "an object's names or a string's lines." },
    { "json_untyped", KEY_SINGLE, read_flag, offsetof(struct json_tests, takes_untyped), "`no`",
      "`yes` lets the rule's `json` lines also read a body with no `Content-Type`, or with `application/octet-stream`. "
      "Use it only for a server that would not read such a body as a form." },
    { 0 },
};

DEFINE_BODY_CONDITION(JSON, json, .keys = keys, .size = sizeof(struct json_tests), .takes_variables = true,
                      .finish = finish, .match = match, .need = NULL, .conclude = conclude,
                      .describe = describe, .write_cause = field_tests_write_cause);
