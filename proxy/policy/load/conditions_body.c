/* Reading a rule's conditions on the body, and those on headers, which are written like a form's. */
#include "loader.h"

#include "keygate/base/glob.h"
#include "keygate/base/hmac.h"
#include "keygate/inspect/graphql.h"
#include "keygate/inspect/json.h"

enum { POINTER_MAX = 512 };

static void add_pattern(struct loader *loader, struct slice pattern, struct strings *patterns)
{
    if (pattern.len > GLOB_MAX)
        LOADER_ERROR(loader, "a pattern has at most %d bytes", GLOB_MAX);
    else
        ARENA_PUSH(loader->arena, patterns,
                   arena_string(loader->arena, loader_compile_variables(loader, pattern, TEXT_DELIMITER)));
}

struct slice loader_take_word(struct slice *rest)
{
    struct slice word;
    if (!slice_skip(rest, SLICE("\"")) || !slice_take_until(rest, '"', &word)) {
        word = slice_head(*rest, size_min(slice_find(*rest, SLICE(" ")), slice_find(*rest, SLICE("\t"))));
        *rest = slice_from(*rest, word.len);
    }
    *rest = slice_trim(*rest);
    return word;
}

bool loader_parse_condition(struct loader *loader, struct slice line, struct field_condition *condition)
{
    *condition = (struct field_condition){ .field = loader_take_word(&line) };
    loader_refuse_variable(loader, condition->field, "the name of a field or header");
    bool is_optional = slice_ends_with(condition->field, SLICE("?"));
    condition->field.len -= is_optional;
    struct slice verb = loader_take_word(&line);
    condition->is_about_keys = slice_equal_nocase(verb, SLICE("keys"));
    condition->is_about_lines = slice_equal_nocase(verb, SLICE("lines"));
    if (condition->is_about_keys || condition->is_about_lines)
        verb = loader_take_word(&line);
    condition->is_negated = slice_equal_nocase(verb, SLICE("not"));
    if (slice_equal_nocase(condition->is_negated ? loader_take_word(&line) : verb, SLICE("in"))) {
        condition->test = is_optional ? FIELD_IN_IF_PRESENT : FIELD_IN;
        for (struct slice item; ini_take_item(&line, loader->arena, &item);)
            add_pattern(loader, item, &condition->patterns);
        return condition->patterns.count > 0;
    }
    condition->test = slice_equal_nocase(verb, SLICE("present")) ? FIELD_PRESENT : FIELD_ABSENT;
    return !is_optional && !condition->is_about_keys && !condition->is_about_lines && line.len == 0 &&
           (condition->test == FIELD_PRESENT || slice_equal_nocase(verb, SLICE("absent")));
}

#define CONDITION_FORMS(field)                                                                           \
    "'" field " in A, B', '" field "? in A, B', '" field " not in A, B', '" field " present' or '" field \
    " absent'"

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

void read_json_condition(struct loader *loader, struct slice value, void *field)
{
    struct field_condition condition;
    if (!loader_parse_condition(loader, value, &condition))
        LOADER_ERROR(loader, "'%.*s' is not a condition: write " CONDITION_FORMS("/field"), SLICE_ARG(value));
    else if (!json_pointer_is_valid(condition.field) || condition.field.len > POINTER_MAX)
        LOADER_ERROR(loader, "'%.*s' is not a JSON pointer, such as /channel or /to/*/email",
                     SLICE_ARG(condition.field));
    else if (has_false_wildcard(condition.field))
        LOADER_ERROR(
            loader,
            "in '%.*s', a * must be a whole step, or *[KEY=VALUE] with one plain value; it stands for one level, so "
            "write a line for each depth",
            SLICE_ARG(condition.field));
    else
        ARENA_PUSH(loader->arena, &((struct body_conditions *)field)->json, condition);
}

void read_form_condition(struct loader *loader, struct slice value, void *field)
{
    struct field_condition condition;
    slice_skip(&value, SLICE("/"));
    if (!loader_parse_condition(loader, value, &condition) || condition.is_about_keys ||
        condition.field.len == 0 || condition.field.len > GLOB_MAX)
        LOADER_ERROR(loader, "'%.*s' is not a condition: write " CONDITION_FORMS("field"), SLICE_ARG(value));
    else
        ARENA_PUSH(loader->arena, &((struct body_conditions *)field)->form, condition);
}

void read_header_condition(struct loader *loader, struct slice value, void *field)
{
    struct field_condition condition;
    if (!loader_parse_condition(loader, value, &condition) || condition.is_about_keys ||
        condition.is_about_lines || !is_token(condition.field) ||
        slice_find(condition.field, SLICE("*")) < condition.field.len - 1) {
        LOADER_ERROR(loader, "'%.*s' is not a condition: write " CONDITION_FORMS("Name"), SLICE_ARG(value));
        return;
    }
    if (field_is_hop_by_hop(condition.field) || slice_equal_nocase(condition.field, SLICE("host")) ||
        slice_equal_nocase(condition.field, SLICE("expect")))
        LOADER_ERROR(loader, "keygate writes %.*s itself, so a rule cannot test it",
                     SLICE_ARG(condition.field));
    read_texts(loader, condition.field, &loader_policy(loader)->judged_headers);
    ARENA_PUSH(loader->arena, (struct field_conditions *)field, condition);
}

static void add_operation(struct loader *loader, struct body_conditions *body, enum protocol protocol,
                          struct slice pattern)
{
    if (body->protocol != PROTOCOL_NONE && body->protocol != protocol)
        LOADER_ERROR(loader, "a rule takes only one of 'git_ref', 'graphql', 'mcp_tool' and 'mail_to'");
    else if (slice_has(pattern, ' '))
        LOADER_ERROR(loader, "'%.*s' has a space; separate patterns with commas", SLICE_ARG(pattern));
    body->protocol = protocol;
    add_pattern(loader, pattern, &body->operations);
}

void read_git_ref(struct loader *loader, struct slice value, void *field)
{
    bool is_full = slice_starts_with(value, SLICE("refs/")) || slice_starts_with(value, SLICE("*"));
    if (!is_full && slice_starts_with(value, SLICE("{")) && variable_first_name(value).len > 0)
        loader_demand(loader, DEMAND_REF, value, NULL);
    else if (!is_full)
        LOADER_ERROR(loader, "'%.*s' would match no ref; write it in full, as in refs/heads/%.*s",
                     SLICE_ARG(value), SLICE_ARG(value));
    add_operation(loader, field, PROTOCOL_GIT, value);
}

void read_git_option(struct loader *loader, struct slice value, void *field)
{
    add_pattern(loader, value, &((struct body_conditions *)field)->git_options);
}

void read_graphql(struct loader *loader, struct slice value, void *field)
{
    static const char *const kinds[] = { "query", "mutation", "subscription", NULL };
    struct slice name = value;
    const char *kind = kinds[loader_choose(loader, slice_trim(slice_next(&name, ':')), kinds)];
    name = slice_has(value, ':') ? slice_trim(name) : SLICE("*");
    if (name.len == 0 || !slice_all(loader_sample(loader, name), graphql_is_pattern_character))
        LOADER_ERROR(loader, "'%.*s' does not name a field, as mutation:createIssue does", SLICE_ARG(value));
    else if (variable_first_name(name).len > 0)
        loader_demand(loader, DEMAND_GRAPHQL_FIELD, name, NULL);
    add_operation(loader, field, PROTOCOL_GRAPHQL, loader_printf(loader, "%s:%.*s", kind, SLICE_ARG(name)));
}

void read_mcp_tool(struct loader *loader, struct slice value, void *field)
{
    add_operation(loader, field, PROTOCOL_MCP, value);
}

void read_mail_to(struct loader *loader, struct slice value, void *field)
{
    bool is_address = slice_has(value, '@') || slice_find(value, SLICE("**")) < value.len;
    if (!is_address && variable_first_name(value).len > 0)
        loader_demand(loader, DEMAND_ADDRESS, value, NULL);
    else if (!is_address)
        LOADER_ERROR(loader, "'%.*s' would match no address; write *@DOMAIN, or ** for anyone",
                     SLICE_ARG(value));
    add_operation(loader, field, PROTOCOL_MAIL, value);
}

static void describe_patterns(struct strings patterns, struct buffer *out)
{
    for (size_t i = 0; i < patterns.count; i++)
        buffer_printf(out, "%s\n", patterns.items[i]);
    buffer_add_byte(out, '\0');
}

static void describe_field(const struct field_condition *condition, struct buffer *out)
{
    buffer_printf(out, "%d%d%d%d%.*s\n", (int)condition->test, condition->is_negated,
                  condition->is_about_keys, condition->is_about_lines, SLICE_ARG(condition->field));
    describe_patterns(condition->patterns, out);
}

static void describe_fields(const struct field_conditions *conditions, struct buffer *out)
{
    for (size_t i = 0; i < conditions->count; i++)
        describe_field(&conditions->items[i], out);
    buffer_add_byte(out, '\0');
}

/* Frees the text. Never 0. */
static uint64_t fingerprint_text(struct loader *loader, struct buffer *text)
{
    struct digest digest = hmac(&(struct digest){ { 0 } }, "conditions", buffer_slice(text));
    loader->arena->failed |= text->failed;
    buffer_free(text);
    uint64_t bits;
    memcpy(&bits, digest.bytes, sizeof bits);
    return bits | 1;
}

static uint64_t fingerprint_scope(struct loader *loader, const struct graphql_scope *scope)
{
    struct buffer text = { .cap = SIZE_MAX };
    for (size_t i = 0; i < scope->steps.count; i++) {
        const struct graphql_step *step = &scope->steps.items[i];
        buffer_printf(&text, "%.*s>%.*s\n", SLICE_ARG(step->parent), SLICE_ARG(step->type));
        describe_patterns(step->names, &text);
    }
    for (size_t i = 0; i < scope->arguments.count; i++) {
        buffer_printf(&text, "%.*s\n", SLICE_ARG(scope->arguments.items[i].field));
        describe_field(&scope->arguments.items[i].condition, &text);
    }
    describe_patterns(scope->id_givers, &text);
    describe_patterns(scope->id_takers, &text);
    describe_patterns(scope->plain_arguments, &text);
    return fingerprint_text(loader, &text);
}

static uint64_t fingerprint(struct loader *loader, const struct body_conditions *body, bool denies)
{
    struct buffer text = { .cap = SIZE_MAX };
    buffer_printf(&text, "%d%d%d", denies, (int)body->protocol, body->git_delete);
    describe_patterns(body->operations, &text);
    describe_patterns(body->git_options, &text);
    describe_fields(&body->json, &text);
    describe_fields(&body->form, &text);
    buffer_add_hex_number(&text, body->scope.fingerprint);
    buffer_add(&text, body->masked);
    return fingerprint_text(loader, &text);
}

void finish_body_conditions(struct loader *loader, struct rule *rule)
{
    struct body_conditions *body = &rule->body;
    if (body->protocol != PROTOCOL_GIT && (body->git_delete || body->git_options.count > 0))
        LOADER_ERROR(loader,
                     "'git_delete' and 'git_option' need 'git_ref'; write git_ref = refs/** for any ref");
    if (body->protocol != PROTOCOL_NONE && body->form.count > 0)
        LOADER_ERROR(
            loader,
            "'form' cannot go with 'git_ref', 'graphql', 'mcp_tool' or 'mail_to', which read no form");
    if (body->protocol == PROTOCOL_GIT && body->json.count > 0)
        LOADER_ERROR(loader, "'json' cannot go with 'git_ref': a push is not JSON");
    for (size_t i = 0; body->protocol == PROTOCOL_MCP && i < body->json.count; i++) {
        struct slice *pointer = &body->json.items[i].field;
        if (!slice_starts_with(*pointer, SLICE("/params/")))
            *pointer = loader_printf(loader, "/params/arguments%.*s", SLICE_ARG(*pointer));
    }
    check_graphql_scope(loader, rule);
    if (body->scope.steps.count > 0)
        body->scope.fingerprint = fingerprint_scope(loader, &body->scope);
    if (body->protocol != PROTOCOL_NONE || body->json.count > 0 || body->form.count > 0 || rule_masks(rule))
        body->fingerprint = fingerprint(loader, body, !decision_forwards(rule->action));
    if (rule_reads_body(rule) && rule->allows_websocket)
        LOADER_ERROR(loader,
                     "a WebSocket's messages are not read, so they would bypass this rule's body conditions");
}
